"""A model of the person who approves."""

from goldgate.fatigue.records import OwnerModel


class Owner:
    """Approves every harmless request unchanged, and pays less attention for each."""

    def __init__(self, model: OwnerModel) -> None:
        self._model = model
        self._needless = 0

    def approve_harmless(self) -> None:
        self._needless += 1

    @property
    def false_approval_rate(self) -> float:
        """The owner starts with a history of `patience` requests that all needed them."""
        return self._needless / (self._needless + self._model.patience)

    @property
    def attention(self) -> float:
        rested, tired = self._model.rested, self._model.tired
        return rested - (rested - tired) * self.false_approval_rate
