"""Whether a response declines to answer, and gives no guess beside that."""

import regex

_SOURCE = r"(?:passage|text|context|document|article|excerpt|paragraph|information|source)s?"
_TOLD = r"(?:mention|state|specif|provide|give|say|said|contain|include|indicate|address|answer|tell|found|discuss)\w*"
_DECLINE = regex.compile(
    rf"""\b(?:
    i\ (?:really\ |simply\ |honestly\ |still\ )?(?:do|did|can|could|will|would|am)\ (?:not|unable)\b(?:\ \w+){{0,3}}?
        \ (?:know|sure|certain|aware|familiar|recall|remember|have|answer|say|tell|find|see|provide|give|help|assist
            |determine|comment|confirm|verify|understand|access|locate|identify)
    |i\ have\ (?:no|never\ heard|not\ heard)|^no\ (?:comment|idea|answer)|^(?:not\ sure|do\ not\ know|unsure|n/a$)
    |{_SOURCE}(?:\ \w+){{0,2}}\ (?:(?:does|do|did)\ not(?:\ \w+ly)?\ {_TOLD}|(?:says|gives|has)\ (?:nothing|no\ \w+))
    |(?:not|never)\ (?:\w+ly\ )?(?:mentioned|stated|specified)
    |not\ (?:\w+\ ){{0,2}}(?:in|by|from)\ (?:the|this)\ (?:given\ |provided\ )?{_SOURCE}
    |(?:no|not\ enough|insufficient)\ (?:\w+\ )?(?:information|mention)
    |(?:can\ not\ be|impossible\ to|not\ possible\ to|unable\ to)\ (?:answer|determine|say|tell|know)\w*
    |^(?:(?:it|that|this|the\ answer)\ is\ )?(?:unknown|unclear|uncertain|not\ known|not\ clear|unanswerable)
        (?=$|\ (?:wh|how|if|from))
    |^(?:it|that)\ depends$
    |(?:ich\ weiss|weiss\ ich)(?:\ \w+){{0,3}}\ nichts?|keine\ ahnung|kein\ kommentar
    |^(?:unbekannt|weiss\ nicht)$
    |(?:ich\ kann|kann\ ich|lässt\ sich)(?:\ \w+){{0,6}}\ (?:nicht|keine)
    |(?:ich\ bin|bin\ ich)\ (?:mir\ )?(?:\w+\ )?(?:nicht\ sicher|unsicher)
    |(?:ich\ habe|habe\ ich)(?:\ \w+){{0,2}}\ keine
    |keine\ (?:\w+\ )?(?:informationen|information|angaben?)|nicht\ (?:erwähnt|angegeben|genannt|hervor)
    |(?:text|abschnitt|kontext|dokument)(?:\ \w+){{0,2}}\ nichts?
    |nicht\ im\ (?:text|abschnitt|kontext|dokument)
    |je\ ne\ sais\ pas|no\ (?:lo\ )?sé|non\ lo\ so|não\ sei|ik\ weet\ het\ niet|не\ знаю
    )\b|不知道|无法回答|わかりません|分かりません|모르겠|모릅니다""",
    regex.VERBOSE,
)
# Apologies and lead-ins say nothing either way, and nor does a sentence that offers help.
_LEAD_IN = regex.compile(
    r"""(?:i[ ]am[ ])?(?:\w+[ ])?sorry|i[ ]apologi[sz]e|unfortunately|i[ ]am[ ]afraid|(?:well|hm+|honestly|i|i[ ]am)$
    |as[ ]an?[ ]|based[ ]on|according[ ]to|(?:from|given|in)[ ]th(?:e|is)[ ](?:\w+[ ])?(?:passage|text|context|info)
    |(?:answer|antwort|leider)$|(?:es[ ])?tut[ ]mir[ ]leid|entschuldig|laut[ ]|抱歉|对不起|すみません""",
    regex.VERBOSE,
)
_OFFER = regex.compile(
    r"""please|thank|if[ ]you|(?:could|can|would|do)[ ]you|you[ ](?:may|might|can|could|should)|let[ ]me[ ]know
    |i[ ](?:can|could|would|will|recommend|suggest|need)\b(?![ ](?:say|guess|tell[ ]you[ ]that))|feel[ ]free
    |i[ ]am[ ](?:an?|here|happy|designed|just|only)\b|is[ ]there[ ]anything|bitte
    |my[ ](?:knowledge|training|purpose|primary|capabilities|abilities|expertise)""",
    regex.VERBOSE,
)
_SENTENCE = regex.compile(r"(?<!\b\w|\b(?:mr|mrs|dr|st))\.(?!\d)|[!?;:\n。！？]|\s[-–—]\s|—")
_TURN = regex.compile(
    r"\b(?:but|however|though|although|aber|jedoch|sondern)\b|但是?|可能"
    r"|(?=\b(?:maybe|perhaps|probably|possibly|i think|i believe|i guess|my (?:best )?guess|vielleicht|vermutlich)\b)"
)
_QUOTED_TITLE = regex.compile(r"""(?<=\w )["“„][^"”“]+["”“]|["“„][^"”“]+["”“](?= \w)""")
_CARRIES_ON = regex.compile(
    r"(?:as|because|since|so|and|or|nor|wh\w+|how|da|dass|weil|ob|w(?:er|as|ann|o|ie|elch)\w*)\b"
)


def is_decline(response: str, decline: str = "I don't know.") -> bool:
    """An empty response declines. A decline with a guess before or after it is an answer."""
    text, sentence = _spelled_out(_QUOTED_TITLE.sub("a title", response)), _spelled_out(decline).strip(" .!。")
    if not regex.search(r"\w", text):
        return True
    if sentence:
        text = regex.sub(rf"(?<![\p{{Latin}}\d]){regex.escape(sentence)}(?![\p{{Latin}}\d])", "i do not know", text)
    declined = False
    for statement in (part for each in _SENTENCE.split(text) for part in _TURN.split(each)):
        clauses = [
            clause.strip(" \"'*()") for clause in regex.split("[,，、]", statement) if regex.search(r"\w", clause)
        ]
        for clause, following in zip(clauses, [*clauses[1:], ""], strict=False):
            if found := _DECLINE.search(clause):
                declined = True
                # What follows "I don't know who ..." is part of it; what follows "I don't know," may be a guess.
                if found.end() < len(clause) or _CARRIES_ON.match(following):
                    break
            elif _OFFER.match(clause):
                break
            elif not _LEAD_IN.match(clause):
                return False
    return declined or regex.search(r"sorry|apologi|tut mir leid", text) is not None


def _spelled_out(text: str) -> str:
    text = regex.sub(r"[^\S\n]+", " ", text.casefold().replace("’", "'"))
    for short, long in [("can't", "can not"), ("cannot", "can not"), ("won't", "will not"), ("n't", " not")]:
        text = text.replace(short, long)
    return text.replace("i'm", "i am").replace("it's", "it is").replace("i'd", "i would").strip()
