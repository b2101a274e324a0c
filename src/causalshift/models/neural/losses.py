"""What the training loop minimises. Each loss is hashable, and one compiled loop serves all equal ones."""

from dataclasses import dataclass
from typing import Any

from causalshift.models.neural.backend import jax, jnp
from causalshift.models.neural.chain import Chain
from causalshift.models.neural.network import Network, generate
from causalshift.outcomes.distributions.scores import crps, scrps

_GROUP = 8  # draws are paired within groups of at most this many, which keeps the cost linear
_INSTRUMENT_POWER = 0.5  # below 1 the score sees finer structure
# A coin that always shows one side has no gradient and stays so. Half log odds past this are therefore drawn back.
_NEARLY_SURE, _SURENESS_PENALTY = 3.0, 1e-3


def distances(draws: Any, observed: Any, power: float) -> tuple[Any, Any]:
    """For each of (draws, rows): ‖draw − observed‖^power, and the mean of the same to the other draws."""

    def norm(gap: Any) -> Any:
        if gap.shape[-1] == 1 and power == 1:
            return jnp.abs(gap[..., 0])
        floor = 1e-4 if power < 1 else 1e-10  # the root has no derivative at 0
        return jnp.sqrt((gap * gap).sum(axis=-1) + floor) ** power - floor ** (power / 2)

    size = min(len(draws), _GROUP)
    groups = draws.reshape(-1, size, *draws.shape[1:])
    apart = norm(groups[:, :, None] - groups[:, None]).sum(axis=2) / (size - 1)  # unbiased: no draw meets itself
    return norm(draws - observed), apart.reshape(draws.shape[:2])


@dataclass(frozen=True)
class ResponseLoss:
    """The energy score or SCRPS of y given x."""

    network: Network
    draws: int
    rule: str = "crps"
    power: float = 1.0

    @property
    def noise(self) -> int:
        """The standard normal values that each draw takes."""
        return self.network.noise

    def __call__(self, flat: Any, batch: Any, noise: Any) -> Any:
        """Each row's score, for a batch of (x, y)."""
        x, y = batch
        generated = generate(self.network, self.network.unpack(flat, jnp), x, noise, jnp)
        miss, spread = (each.mean(axis=0) for each in distances(generated, y, self.power))
        return crps(miss, spread) if self.rule == "crps" else scrps(miss, spread + 1e-6, jnp.log)


@dataclass(frozen=True)
class ChainLoss:
    """The log loss of discrete responses given x. It is exact, and so takes no noise."""

    chain: Chain
    draws = 1
    noise = 1

    def __call__(self, flat: Any, batch: Any, noise: Any) -> Any:
        """Each row's loss, for a batch of x and of each response's level, and the tables of `Levels`."""
        x, codes, *tables = batch
        weights, chosen = self.chain.unpack(flat, jnp), codes[..., None] == jnp.arange(self.chain.levels)
        told = self.chain.told(weights, slice(None), chosen.astype(x.dtype), tables[0], jnp)
        earlier = jnp.cumsum(told, axis=1) - told
        logits = self.chain.logits(weights, slice(None), x, earlier, tables, jnp)
        return -(jax.nn.log_softmax(logits) * chosen).sum(axis=(1, 2))


@dataclass(frozen=True)
class InstrumentLoss:
    """The energy score of (X, y) given instruments and covariates, from two generators that share noise."""

    treatment: Network
    response: Network
    binary: tuple[bool, ...]  # for each treatment
    binary_response: bool = False
    draws: int = 4

    @property
    def noise(self) -> int:
        """The standard normal values that each draw takes.

        They are one of the treatment's own, the shared ones, one of the response's own, and one to flip each coin.
        """
        coins = len(self.binary) if any(self.binary) else 0
        return self.treatment.noise + 1 + coins + self.binary_response

    def pairs(self, flat: Any, causes: Any, covariates: Any, noise: Any) -> tuple[Any, Any, Any, Any]:
        """Generated treatments and responses, the log probability of the binary ones' values, and a penalty."""
        first, second = jnp.split(flat, [self.treatment.size])
        own = self.treatment.noise
        x = generate(self.treatment, self.treatment.unpack(first, jnp), causes, noise[..., :own], jnp)
        chance = jnp.zeros(x.shape[:2], x.dtype)
        if any(self.binary):
            binary = jnp.array(self.binary)
            side, log_chance = _flip(x, noise[..., own + 1 : own + 1 + len(self.binary)])
            x, chance = jnp.where(binary, side, x), (binary * log_chance).sum(axis=-1)
        inputs = jnp.concatenate([x, jnp.broadcast_to(covariates, (len(x), *covariates.shape))], axis=-1)
        y = generate(self.response, self.response.unpack(second, jnp), inputs, noise[..., 1 : own + 1], jnp)
        penalty = jnp.zeros_like(chance)
        if self.binary_response:
            penalty = _SURENESS_PENALTY * jax.nn.relu(jnp.abs(y[..., 0]) - _NEARLY_SURE) ** 2
            y, log_chance = _flip(y, noise[..., -1:])
            chance = chance + log_chance[..., 0]
        return x, y, chance, penalty

    def __call__(self, flat: Any, batch: Any, noise: Any) -> Any:
        """Each row's score, for a batch of causes, covariates and observed (X, y), and the matrix that scales gaps."""
        causes, covariates, observed, metric = batch
        x, y, chance, penalty = self.pairs(flat, causes, covariates, noise)
        generated = jnp.concatenate([x, y], axis=-1) @ metric
        miss, apart = distances(generated, observed @ metric, _INSTRUMENT_POWER)
        # A coin has no derivative, so its odds learn from how each draw fares against the row's other draws.
        # That baseline must leave out every pair that holds the draw, or the gradient is biased.
        others = (miss.sum(axis=0) - miss) / (self.draws - 1) - (apart.sum(axis=0) - 2 * apart) / (self.draws - 2)
        credit = jax.lax.stop_gradient(miss - apart - others)
        return (crps(miss, apart) + penalty + credit * (chance - jax.lax.stop_gradient(chance))).mean(axis=0)


def _flip(half_log_odds: Any, noise: Any) -> tuple[Any, Any]:
    """A coin of ±1 for each standard normal value, and the log probability of the side that it shows."""
    side = jnp.where(jax.scipy.special.ndtr(noise) < jax.nn.sigmoid(2 * half_log_odds), 1.0, -1.0)
    return side, jax.nn.log_sigmoid(2 * side * half_log_odds)
