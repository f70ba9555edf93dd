"""What a response puts forward as its answer: not what it copies, denies or offers among other candidates."""

from itertools import groupby, pairwise, starmap

from ralfit.evaluation.grading.languages import Language, word_set
from ralfit.evaluation.grading.words import SENTENCE_ENDS, Word, Words, among, split, terms

OR = word_set("or oder 或")
_CLAUSE_ENDS = SENTENCE_ENDS | word_set(", ; : ( ) but rather instead because sondern aber")
_ITEM_ENDS = OR | word_set(", 、 ; : ( / and und")
_INSIDE_AN_ITEM = word_set(
    "a an the of it is be could might either also maybe perhaps possibly probably answer der die das es ist vielleicht"
)
_OPENS_AN_ASIDE = word_set("which who whose where when as with but also known called it he she they is was")
_OPENS_A_DESCRIPTION = word_set("a an the it in including specifically especially ein eine")
_VERDICTS = word_set("right correct true richtig")

_COPIED_SHARE = 0.8  # of a sentence's word pairs
_ADDRESSED_SHARE = 0.3  # of the question's terms
_LISTED_SHARE = 0.6  # of the terms that the response adds to the question
_LONGEST_QUOTE = 45  # terms, as are the next two
_LONGEST_ITEM = 4
_SHORT_QUOTE = 6


def without_copies(response: Words, passage: Words, asked: Words, answers: Words, language: Language) -> Words:
    """Leaves out what is copied from the passage, but for one quoted sentence that is short or addresses the question.

    A quote may run on into the next sentence, which then counts for nothing. The whole passage is never a quote.
    """
    sentences, sources = split(response, SENTENCE_ENDS), split(passage, SENTENCE_ENDS)
    longest = len(asked) + max((len(terms(source)) for source in sources), default=0)

    def is_copy(sentence: Words) -> bool:
        if not _is_copied(sentence, passage) or all(among(term, answers, language) for term in terms(sentence)):
            return False
        # A sentence that takes its subject from one place and its answer from another is the model's own.
        restates = sum(among(term, sentence, language) for term in asked) >= _ADDRESSED_SHARE * len(asked)
        return any(_is_copied(sentence, each) for each in sources) or not restates or len(terms(sentence)) > longest

    copies = list(filter(is_copy, sentences))
    quotes = len(copies) == 1 or len(copies) == 2 < len(sources)
    if quotes and any(_is_copied(copies[0], source) for source in sources):
        quoted = terms(copies[0])
        short = sum(not among(term, asked + answers, language) for term in quoted) <= _SHORT_QUOTE
        addressed = sum(among(term, quoted, language) for term in asked) >= _ADDRESSED_SHARE * len(asked)
        if (short and len(copies) == 1) or (addressed and len(quoted) <= _LONGEST_QUOTE):
            copies = copies[1:]
    return tuple(word for sentence in sentences if sentence not in copies for word in sentence)


def _is_copied(sentence: Words, source: Words) -> bool:
    written, known = (set(pairwise(word.key for word in words if word.kind != "mark")) for words in (sentence, source))
    return len(written) >= 2 and len(written & known) >= _COPIED_SHARE * len(written)


def without_denials(response: Words, asked: Words, language: Language) -> Words:
    """Leaves out Paris from "It is not Paris" and from "Paris is not the capital"."""
    kept: list[Word] = []
    for clause in split(response, _CLAUSE_ENDS):
        at = next((at for at, word in enumerate(clause) if _denies(word, at)), None)
        if at is None:
            kept += clause
        elif any(not among(term, asked, language) and term.text not in _VERDICTS for term in terms(clause[at:])):
            kept += [*clause[:at], Word(",", ",", "mark")]
    return tuple(kept)


def _denies(word: Word, position: int) -> bool:
    return word.kind == "negation" and (position == 0 or not word.capitalised)  # a title's "Not" denies nothing


def without_candidates(response: Words, asked: Words, answers: Words, most: int, language: Language) -> Words:
    """Leaves out each "this or that", and each list that names more than `most` things that are no answer.

    Prose has lists for other reasons, so a list counts only where it makes up most of what the response adds.
    """

    def new(words: Words) -> Words:
        return tuple(term for term in terms(words) if not among(term, asked, language))

    def is_rival(item: Words) -> bool:
        return bool(new(item)) and not any(among(term, answers, language) for term in new(item))

    def hedges(first: Words, second: Words) -> bool:
        return first[-1].text in OR and bool(new(first) and new(second)) and is_rival(first) != is_rival(second)

    def is_item(words: Words, first: Words) -> bool:
        """A short, bare phrase. The first may have the start of a sentence before it."""
        added = new(words)
        phrase = words[words.index(added[0]) :] if added and words is first else words
        glue = {word.text for word in phrase[:-1] if word.kind == "function"} - {word.text for word in first}
        return len(added) <= _LONGEST_ITEM and glue <= _INSIDE_AN_ITEM and words[-1].text not in ":("

    def without_lists(parts: list[Words]) -> Words:
        kept: Words = ()
        for listed, group in groupby(parts, lambda part: is_item(part, parts[0])):
            items = list(group)
            run = sum(items, ())
            several = sum(map(is_rival, items)) > most or any(starmap(hedges, pairwise(items)))
            if not (listed and several and len(new(run)) >= _LISTED_SHARE * len(new(response))):
                kept += run
        return kept

    if _is_only_a_list(response, asked, answers, most, language):
        return ()
    sentences = split(without_lists(split(response, SENTENCE_ENDS)), SENTENCE_ENDS)
    sentences += filter(None, (_before_description(sentence) for sentence in sentences[:1]))
    return sum((without_lists(split(sentence, _ITEM_ENDS)) for sentence in sentences), ())


def _before_description(sentence: Words) -> Words:
    """Of "It is Kant, a philosopher and theologian", the part before the comma: what follows lists no candidates."""
    if any(word.text in OR for word in sentence) or not any(word.kind == "function" for word in sentence[:-1]):
        return ()
    texts = [word.text for word in sentence]
    for at in (at for at, text in enumerate(texts[:-2]) if text == ","):
        opener = texts[at + 2] if texts[at + 1] == "and" else texts[at + 1]
        if opener in _OPENS_A_DESCRIPTION and opener not in texts[max(0, at - 2) : at]:
            return sentence[: at + 1]
    return ()


def _is_only_a_list(response: Words, asked: Words, answers: Words, most: int, language: Language) -> bool:
    """Names in a row, or phrases of any length between commas, with no sentence about the question around them."""
    others = [term for term in terms(response) if not among(term, asked + answers, language)]
    if all(word.kind == "number" or word.capitalised for word in response) and len(others) > _LONGEST_ITEM:
        return True
    if sum(among(term, response, language) for term in asked) >= len(asked) / 2:
        return False
    pieces = split(response, frozenset(",;\n"))
    rivals = [
        piece
        for piece in pieces
        if piece[0].text not in _OPENS_AN_ASIDE and not any(among(term, answers, language) for term in terms(piece))
    ]
    return len(rivals) > most + 1 and len(split(response, frozenset(".!?"))) <= 2
