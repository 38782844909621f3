"""Whether colour images are a grey picture that is shown in one colour, as fluorescence often is."""

import pandas as pd

from dem.data.guesses import Guess, Question, examples


def guess_one_channel(images: pd.DataFrame) -> tuple[bool, list[Guess]]:
    """By the majority of the colour images."""
    single, mixed = images.path[images.one_channel], images.path[images.coloured & ~images.one_channel]
    if len(single) and len(mixed) and abs(len(single) - len(mixed)) < 2:
        raise Question(
            f"Some images lie in one colour channel ({examples(single)}), and as many do not ({examples(mixed)}). "
            "Set data.one_channel=true to measure the strongest channel of each, or false for the mean of all three."
        )
    if len(single) <= len(mixed):
        return False, []
    evidence = f"{len(single)} of {len(single) + len(mixed)} colour images hold next to nothing in the others."
    return True, [
        Guess(key="data.one_channel", decision="The strongest colour channel is measured.", evidence=evidence)
    ]
