"""Linear instrumental variables, with confidence sets that stay valid when the instruments are weak."""
