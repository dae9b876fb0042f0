"""Generated firms, each with a rule that only its history shows, and one new task.

```python
firms = [draw_firm(seed=0, number=number) for number in range(130)]
prompts = {firm.id: await prompt(firm, "colleagues") for firm in firms}
print(score(prompts, answers={id: your_model(text) for id, text in prompts.items()}))
```
"""

from memcon_async.evaluation.rules._arms import ARMS, check_arm, prompt
from memcon_async.evaluation.rules._firm import Firm
from memcon_async.evaluation.rules._kinds import KINDS, NO_RULE, draw_firm
from memcon_async.evaluation.rules._scores import Tally, read_sheet, score, write_sheet

__all__ = [
    "ARMS",
    "KINDS",
    "NO_RULE",
    "Firm",
    "Tally",
    "check_arm",
    "draw_firm",
    "prompt",
    "read_sheet",
    "score",
    "write_sheet",
]
