"""Every list of words that memory relies on. None belongs to a trade.

What is common in a scope, such as a greeting, is learned from the scope and is in no list.
"""


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


GLUE = _set("a an and are as at be by for from i in is it me my of on or that the this to was with")
"""Frequency finds such words in a large store, but in a small one they would match anything."""

NEGATIONS = _set(
    """no not never don dont doesn didn cannot without stop nope nein nicht kein keine nie non pas
    jamais nao nunca niet nee inte nej hayir нет не нельзя لا नहीं मत 不 别 没 勿 いいえ ない 아니"""
)
"""A change is not advised on one of these unless the runs that made it heard one too. A scope's
first refusal comes before it has any run to learn the word from."""

HESITATIONS = _set(
    """wait hold later leave keep instead maybe warte später behalten espera luego attends attendez
    aspetta подожди подождите потом 等"""
)
"""Nor on one of these in the user's answer, or in the question that it answers."""

ENQUIRIES = _set("who when why where what which is are was were did has does")
"""A question that starts so asks about a change, where "can you" asks for it."""

FURTHER = _set("also too another next then thanks thank great auch danke también gracias aussi 也")
"""A remark with one of these that denies nothing asks for more, and corrects nothing."""

COURTESIES = _set("please kindly thanks thank you hi hello hey bitte danke por favor gracias merci")
"""Two objections that differ only in these are the same."""

SMALL_WORDS = (
    GLUE
    | COURTESIES
    | _set(
        """your we our how what who when where why do does can could will would have has if so but
        am s t"""
    )
)
"""Until a scope has runs to count words in, sharing only these makes no two texts alike."""

ALWAYS = _set(
    """always never every all immer nie niemals siempre nunca toujours jamais sempre mai
    altijd nooit всегда никогда 总是 始终 永远 必ず 常に 항상"""
)
"""A note with one of these is for every task, however many other notes the scope has."""

ERROR_LABELS = _set(
    """error exception fatal fehler erreur errore erro fout fel feil fejl virhe błąd chyba hiba
    eroare hata ошибка помилка σφάλμα خطأ خطا שגיאה त्रुटि 错误 錯誤 エラー 오류 에러 lỗi kesalahan
    ข้อผิดพลาด"""
)
"""A result that starts with one of these and a colon is a refusal."""

# What a name says of a tool, an argument or a program.

READING_VERBS = _set(
    """get list search find read view show lookup look fetch describe check count calculate inspect
    browse retrieve grep glob ls goto navigate scroll screenshot snapshot"""
)
JOINING_WORDS = _set("and or then in out up")
"""After a reading verb they make a change of it, as in `get_or_create` and `check_in`."""
VERB_FIELDS = _set("action operation op command subcommand verb")
"""Arguments that say what a generic tool is to do."""
TARGET_FIELDS = _set("selector element")
"""Arguments that say which control of a page it is done to."""
SHELLS = _set("bash shell sh zsh terminal powershell")
RUNNERS = _set("console exec execute run cmd command commands in container ssh")
"""A tool whose name is made only of these is a shell too."""
READING_PROGRAMS = _set(
    """ls cat head tail grep egrep rg find wc nl pwd cd echo printf which file stat tree du df diff
    sed ps whoami cut"""
)
READING_GIT = _set("status log diff show blame grep ls-files")
WRAPPERS = _set("sudo time env nohup xargs then do else if while npx")
"""Words that come before a command's program."""
WITH_SUBCOMMANDS = _set(
    """git npm pnpm yarn pip pip3 uv poetry conda cargo go docker podman kubectl helm terraform aws
    gcloud az gh apt apt-get brew systemctl alembic rails dotnet mvn gradle manage.py django-admin
    compose"""
)

# For text games, and the paper's advice to do one object at a time.

PREPOSITIONS = _set("about as at by for from in inside into of on onto than to under with")
COUNTS = _set("both two three four five six seven eight nine ten 2 3 4 5 6 7 8 9")
CARRYING_VERBS = _set("put place bring carry drop fetch deliver throw")

# What strangers may be shown.

CLASS_FIELDS = _set(
    """intent label labels category topic queue team department group route tag tags priority
    severity urgency sentiment verdict"""
)
"""Fields that sort a case into one of a few classes."""
CHOICE_FIELDS = CLASS_FIELDS | _set(
    """class status state type kind mode reason action operation command option level tier format
    language decision resolution method sort order_by unit units cabin plan"""
)
"""Fields that may hold an option, or as well something written about a person."""
SORTING_VERBS = _set("route classify categorize categorise label triage")
PERSONAL_FIELDS = _set(
    """name names firstname lastname surname user username login handle customer client patient
    person passenger guest member account owner contact recipient assignee email phone address
    street city town zip postcode country state province birth dob age"""
)
ALSO_NAMES = _set("bill Bill May Price Gift Low Key Page Book Post")
"""Plain words, or their stems, that are people's names too."""
PLAIN = _set(
    """a an the this that these it its they them their you your we is are was were be been
    has have had do does did can cannot could may must should would not no none nor never
    and or but if then than so because as at by for from in into of on onto to under with
    without about after before over up down out off again still yet already only all any
    each every both more most less least too enough exactly once one two first last next
    other another same different new old original previous current longer t s n don doesn
    isn non left remaining yes true false ok please try
    error exception warning fail failure fatal invalid valid denied deny refuse reject
    forbidden unauthorized unable unknown unexpected unsupported unavailable available
    missing found exist require expect allow permit permission exceed limit expire timeout
    match mismatch conflict duplicate insufficient empty full busy lock unlock block
    incorrect wrong bad malformed necessary need eligible possible such nothing happen
    add apply approve archive ask assign attach authenticate authorize backup book build
    calculate call cancel change charge check choose clean clear clone close commit
    compile complete configure confirm connect convert copy create decline delete deliver
    deploy describe destroy disable downgrade download drain drop edit enable enter
    escalate exchange execute export fetch find finish fix flush format forward generate
    get give go import init inspect install issue keep lint list load log login look make
    manage merge migrate migration modify move notify open pay pending print process
    publish pull push put query read reboot receive refresh refund register release
    reload remove rename renew replace reply report reproduce request reserve reset
    resolve restart restore resume retry return revert review rollback route run save
    scale schedule search seed select send serve set setup ship show start stop submit
    support suspend sync take test transfer undo uninstall update upgrade upload use
    validate verify view wait work write access account action address age amount answer
    api app argument attribute authentication balance basic billing branch business cache
    card category certificate character class code column command config connection
    credit customer data database date day default department depth detail dev directory
    disk document economy email entry environment exec expression feature field file
    folder function general gift group high host hour id index information input invoice
    item job key label length level line link low manager maximum maxdepth medium member
    message method minimum minute mistake mode module month name network normal number
    object operation option order output package parameter password path payment period
    plan policy premium priority product production profile project quantity queue quota
    range rate reason record request reservation resource response result runtests sales
    schema script seat server service session setting size space staging standard state
    status step string subscription syntax system table task team technical text ticket
    time token tool total transaction type urgent user value variable version window paid
    price
    select join where having distinct limit offset count sum avg min max asc desc like between
    null union intersect except case when else end insert values drop alter patch post head click
    fill press scroll navigate goto button form text body header url selector json csv content"""
)
"""The words of procedures and of their errors, which point to nobody."""
