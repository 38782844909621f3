"""All that dem decides by itself about a set of images. The console, the report and the stored model show the same.

Two rules hold. Weak or split evidence is a question, which names the key that answers it. And no single image can
change a decision: between two sets that are decided differently, there is always one that gets the question.
"""

from collections.abc import Iterable

from dem.runs.errors import DemError
from dem.runs.settings import Settings


class Guess(Settings):
    """One decision.

    Attributes:
        key: The setting that overrules it.
        decision, evidence: One sentence on what was decided, and one on why.
        is_doubtful: The user should check it, so it is also listed among the report's cautions.
    """

    key: str
    decision: str
    evidence: str = ""
    is_doubtful: bool = False

    def __str__(self) -> str:
        return " ".join(filter(None, [self.decision, self.evidence, f"({self.key})"]))


class Question(DemError):
    """The images do not settle something that the results depend on."""


def examples(paths: Iterable[str], most: int = 3) -> str:
    """List the first few paths, for use in a message.

    >>> examples(["a.png", "b.png"]), examples("abcde")
    ('a.png, b.png', 'a, b, c, …')
    """
    names = list(paths)
    return ", ".join(names[:most] + ["…"] * (len(names) > most))
