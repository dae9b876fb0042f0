"""The settings that were tuned, each with its reason. `benchmarks/ablation.py` measures them.

Limits that only bound time and size stay beside the code that they bound.
"""

import numpy as np

# The vote.

CHANNEL_WEIGHTS = np.array([1.0, 0.5, 1.0, 1.0, 0.75, 0.3])
"""For the request, its word order, the answer, the question, the calls and the result. A result is
mostly beside the point, and a split finds the field that is not."""
BASELINE = 0.1
"""How alike any two places after the same call are. It lets the usual way count for a little."""
POOL, LATEST = 40, 8
"""How many of the most alike places vote, and of the newest. The newest show a change early."""
NOISE = 0.8
"""How little one run is trusted. One identical run gives 1 / (1 + NOISE), which is not sure."""
UNRATED_NOISE = 2.0
"""Nobody has said that an unrated run went well, so it takes two or three to match a success."""
UNRATED_STANDING = 0.05
"""And against a failure of the same thing, it takes twenty."""
REPUTE = 0.2
"""A feature counts for a little more the oftener it has been seen, and for nothing if only once."""
FAINT = 1.0
"""Features with less weight than this between them hardly tell two places apart."""
SPLIT_MARGIN = 4.0
"""A field decides if its evidence, in nats, beats the best that chance would give by this much."""
OVERTAKEN = 0.001
"""A way is over if the runs since it was last taken would all have missed it only this often."""

# When to speak.

SURE_OF_A_READ, SURE_OF_A_CHANGE = 0.7, 0.8
"""A needless look costs a call. A wrong change costs a customer."""
MODESTY = 1.5
"""A chance is reported to this power. Runs of one task vouch for each other, so it runs high."""
RUNS_FOR_A_READ, RUNS_FOR_A_CHANGE = 2, 3
AT_ONCE_A_READ, AT_ONCE_A_CHANGE = 0.4, 0.75
"""The share of the runs that made a call which must have made it without first talking."""
UNVOTED = 0.5
"""What a matching run is worth if the vote is not for its way. The whole vote adds 1."""
RIVAL_RUN = 0.5
"""A fitted recall has room for a run only if its way has this much of the leading way's vote."""
CLOSE = 0.6
"""A run that matches this nearly as well as the best need share no word of substance."""
SURE_OF_A_WAY = 0.6
"""The share of the vote that a plan in plain words needs. The agent sees if a step fails."""
RIVAL = 0.08
"""A way with less of the vote than this is not worth its tokens."""
KNOWN_ANSWER = 0.4
"""A change is advised only if the runs that made it had heard this much of the user's answer."""

# What fits a scope.

USUAL, MARGIN = 0.1, 0.6
"""A request fits if it is this `MARGIN` as familiar as the least familiar tenth of past ones."""
ALIKE_AMONG_FEW, ALIKE = 0.3, 0.55
"""Or if one run has this much of its words. Among many runs, one has a third of them by chance."""
SUBSTANCE = 3.0
"""A request with less weight than this in its words, such as "Hi, how are you?", is no task."""

# Lessons.

SEVERAL = 3
"""So many named people make a thing nobody's. Two could be one customer and a friend."""
LIKELY = 0.25
"""A tool's lessons are shown once this share of similar runs went on to call it."""
RUNS_FOR_A_REMEDY = 2
"""What worked after a refusal may be chance, unless the refusal itself asked for it."""
ALIKE_AS_A_NOTE = 0.2
"""The share of words that a lesson and a task must have in common, if nothing else ties them."""
A_RARE_WORD = 1.5
"""A lesson that shares this much with a request need have only half as many of its words."""
A_SIGN = 0.3
"""What each sign that a lesson applies adds to its rank, where all of its words would add 1."""
OF_ANOTHER_CASE = 0.1
"""A note that names another case may still be a general rule, so it is shown, but last."""
AGEING = 0.02
"""What each newer lesson takes from it."""
SAME_MATTER = 0.5
"""Two lessons that have this share of their words in common may contradict each other."""
POSSIBLE_LESSONS = 3
"""Where nobody can say which tool or table is next, the likeliest lessons fill up to so many."""
FEW_NOTES = 5
"""While a scope has no more notes than this, each goes with every task that fits the scope."""
CHANCE = 0.002
"""A condition must be this unlikely by chance, after allowing for all that were tried. It is tested
again at each failure, so this is far below the one scope in twenty that may get a false one."""
CHANCE_ALONE = 0.03
"""And this unlikely by the failures alone, since agents may choose a rival by habit."""
IGNORED, IGNORED_SHARE = 8, 0.75
"""A lesson is archived once its mistake has come this often, in this share of its episodes."""
