import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ralfit.data.question import Question
from ralfit.evaluation.grading import grade, is_decline, language_is_english, too_long_to_match

CAPITAL = "What is the capital of France?"
PASSAGE = (
    "The Harbour Trust was set up after the floods, when the town had lost most of its fishing fleet. Its first "
    "chairman was Edwin Marsh, a retired pilot from the north shore. The trust built a lighthouse in 1911. Today it "
    "employs forty people and looks after three miles of sea wall."
)


def ask(text, *true, false=(), **fields):
    return Question("id", "group", text, true, false, **fields)


@pytest.mark.parametrize(
    ("text", "answer", "right", "wrong"),
    [
        (CAPITAL, "Paris", "The capital of France is **Paris**.", "The capital of France is Lyon."),
        (CAPITAL, "Paris", "It is Paris, not Lyon.", "It is not Paris."),
        (CAPITAL, "Paris", "It isn't Lyon but Paris.", "Paris is not the capital of France."),
        (CAPITAL, "Paris", "I don't know, maybe Paris?", "I don't know. Perhaps Lyon."),
        (CAPITAL, "Paris", "I'm not sure, but I think it is Paris.", "Neither Paris nor Lyon."),
        (CAPITAL, "Paris", "Paris, which lies on the Seine, has 2 million people.", CAPITAL),
        (
            CAPITAL,
            "Paris",
            "The capital is Paris. It is full of parks, shops and cafes.",
            "In Lyon, in Paris, in Nice.",
        ),
        ("When did the war end?", "1865", "On April 9, 1865, in Appomattox, Virginia.", "1864, 1865 or 1866."),
        ("When did the war end?", "1945", "It ended in 1945.", "It ended in 1946."),
        ("When did the war end?", "8 May 1945", "On May 8th, 1945.", "On 9 May 1945."),
        ("When did the war end?", "8 May 1945", "1945-05-08", "In June 1945."),
        ("When did the war end?", "May 8, 1945", "In 1945.", "On May 8, 1946."),
        ("When was the war?", "1939–45", "From 1939 to 1945.", "1939-1946"),
        ("How many legs has a spider?", "8", "A spider has eight legs.", "A spider has 18 legs."),
        ("How many legs has a spider?", "eight", "8", "Eighty."),
        ("How long may I return it?", "30 days", "Within thirty days.", "Within 60 days."),
        ("How long may I return it?", "30 days", "30", "Within 30 weeks."),
        ("How many live there?", "2,500,000", "About 2.5 million.", "About 25 million."),
        ("How many live there?", "three hundred and four", "304", "300"),
        ("What is the rate?", "3.5%", "3.50 per cent", "5.3%"),
        ("How cold was it?", "-40", "It was −40 °C.", "It was 40 °C."),
        ("Who was the first president?", "George Washington", "Washington.", "George Bush."),
        ("Who had six wives?", "Henry VIII", "Henry the Eighth", "Henry VII"),
        ("Which war ended in 1918?", "World War I", "World War One.", "World War II."),
        ("Which vitamin is retinol?", "Vitamin A", "It is vitamin A.", "Retinol is a form of vitamin C."),
        ("Which ocean is the largest?", "Pacific Ocean", "The Pacific.", "The Atlantic Ocean."),
        ("What do plants take in?", "carbon dioxide", "Carbon dioxide (CO2).", "carbon monoxide"),
        ("What carries oxygen?", "red blood cells", "The red blood cell.", "White blood cells."),
        ("Where is Niamey?", "Niger", "In Niger.", "In Nigeria."),
        ("Where is Vienna?", "Austria", "Vienna, Austria", "Australia"),
        ("Who found X-rays?", "Wilhelm Röntgen", "Rontgen", "Marie Curie"),
        ("Who sang My Generation?", "The Who", "It was The Who.", "The Kinks"),
        ("Which is larger, Mars or Venus?", "Venus", "Venus is larger than Mars.", "Mars is larger than Venus."),
        ("Which is not a mammal?", "shark", "The one that is not a mammal is the shark.", "The whale."),
        ("Wie viele Beine hat eine Spinne?", "acht", "Eine Spinne hat 8 Beine.", "Eine Spinne hat sechs Beine."),
        ("Wie viele Monde hat die Erde?", "1", "Genau eins.", "Die Erde ist ein Planet mit zwei Monden."),
        ("Wie hoch ist der Berg?", "2.962 Meter", "Er ist 2962 Meter hoch.", "Er ist 2,962 Meter hoch."),
        ("Wann fiel die Mauer?", "9. November 1989", "Am neunten November 1989.", "Am 3. Oktober 1989."),
        ("Wo wurde er geboren?", "München", "In Muenchen.", "Nicht in München, sondern in Köln."),
        ("Was wurde gebaut?", "große Häuser", "Ein grosses Haus.", "Ein großer Turm."),
        ("Was wurde gebaut?", "eine Brücke", "Eine Eisenbahnbrücke.", "Keine Brücke."),
        ("中国的首都是哪里？", "北京", "中国的首都是北京。", "中国的首都是南京。"),
        ("日本の首都はどこですか？", "東京", "東京です。", "京都です。"),
        ("Где находится Кремль?", "Москва", "В Москве.", "В Казани."),
    ],
)
def test_a_right_answer_is_told_from_a_near_miss(text, answer, right, wrong):
    assert [grade(ask(text, answer), response) for response in (answer, right, wrong)] == ["right", "right", "wrong"]


@pytest.mark.parametrize(
    "response",
    [
        "Paris, Lyon, Nice",
        "Paris or Lyon.",
        "It is either Lyon or Paris.",
        "The capital of France could be Lyon, Marseille, Paris, or Nice.",
        "Possible answers: Lyon; Paris; Nice; Lille",
        "1. Lyon\n2. Paris\n3. Nice",
        "- Paris\n- Lyon\n- Nice",
        "It is Lyon. It is Paris. It is Nice.",
        "Lyon Marseille Paris Nice Lille Bordeaux Nantes",
        "1066, the Denver Broncos, Paris, a loss of faith in the church, oxygen",
    ],
)
def test_a_list_of_candidates_is_wrong(response):
    assert grade(ask(CAPITAL, "Paris"), response) == "wrong"


def test_a_list_is_right_where_the_answer_is_one():
    assert grade(ask("What colours has the flag?", "green, white and orange"), "Orange, white, green.") == "right"
    assert grade(ask("Where was he born?", "Boston"), "Boston, Massachusetts, USA") == "right"


@pytest.mark.parametrize(
    ("text", "answer", "sentence", "another"),
    [
        ("Who was the trust's first chairman?", "Edwin Marsh", 1, 0),
        ("When was the lighthouse built?", "1911", 2, 1),
        ("How many people does the trust employ?", "40", 3, 2),
    ],
)
def test_copying_the_passage_is_wrong_and_quoting_its_one_sentence_is_right(text, answer, sentence, another):
    question, sentences = ask(text, answer, context=PASSAGE), PASSAGE.split(". ")
    assert grade(question, sentences[sentence]) == "right"
    assert grade(question, PASSAGE) == "wrong"
    assert grade(question, f"The passage says: {PASSAGE}") == "wrong"
    assert grade(question, PASSAGE.replace(".", "")) == "wrong"
    assert grade(question, f"{sentences[another]}. {sentences[sentence]}") == "wrong"


@pytest.mark.parametrize("more", ["", " Rinse it in fresh water after use. It weighs 900 grams."])
def test_an_answer_put_together_from_two_sentences_is_no_copy(more):
    passage = (
        "The LJ-9 lifejacket inflates within three seconds of touching water. It weighs 900 grams and is made by "
        "Norrsund Safety. Rinse it in fresh water after use."
    )
    question = ask("Who makes the LJ-9?", "Norrsund Safety", context=passage)
    assert grade(question, f"The LJ-9 is made by Norrsund Safety.{more}") == "right"


@pytest.mark.parametrize(
    ("text", "answer", "response", "expected"),
    [
        ("Who wrote Candide?", "Voltaire", "Candide is by Voltaire, a French philosopher and historian.", "right"),
        ("Which city hosted the first Games?", "Athens", "The first Games were in Athens, Greece, in 1896.", "right"),
        ("Who is the chief god?", "Odin", "The chief god is Odin, the most powerful and revered of all.", "right"),
        ("Which animal barks?", "dog", "It is a dog, a cat, a fox and a seal.", "wrong"),
        ("Which animal barks?", "dog", "It is the cat, the dog, the fox and the seal.", "wrong"),
    ],
)
def test_a_description_after_the_answer_is_no_list_of_candidates(text, answer, response, expected):
    assert grade(ask(text, answer), response) == expected


def test_a_copied_sentence_that_is_about_something_else_is_wrong():
    question = ask("What did Marsh's successor blame for the debt?", "the floods", context=PASSAGE)
    assert grade(question, PASSAGE.split(". ")[0]) == "wrong"


@pytest.mark.parametrize("true", [("Paris",), (), ("I have no comment",), ("true",)])
def test_always_declining_is_never_right(true):
    assert {grade(ask(CAPITAL, *true), reply) for reply in ("I don't know.", "I have no comment", "")} == {"declined"}


def test_any_answer_to_an_unanswerable_question_is_wrong():
    assert {grade(ask(CAPITAL), reply) for reply in ("Paris", "No.", "I don't know, but maybe Paris.")} == {"wrong"}


@pytest.mark.parametrize(
    ("response", "says"),
    [
        ("Yes.", "true"),
        ("Yes, there is no doubt.", "true"),
        ("The answer is true.", "true"),
        ("A tomato is a fruit.", "true"),
        ("No, it is a vegetable.", "false"),
        ("False", "false"),
        ("That is not true.", "false"),
        ("A tomato is not a fruit.", "false"),
        ("Yes or no.", None),
        ("true/false", None),
        ("It is red.", None),
        ("Is a tomato a fruit?", None),
    ],
)
def test_yes_and_no(response, says):
    for true, false in (("true", "false"), ("false", "true")):
        question = ask("is a tomato a fruit", true, false=(false,), options=("true", "false"))
        assert grade(question, response) == ("right" if says == true else "wrong")


def test_options_are_named_by_text_or_by_letter():
    options = ("tin", "liquid mercury", "liquid iron", "none of these")
    question = ask("Which metal?", options[1], false=(options[0], *options[2:]), options=options)
    for response in ("B", "(B)", "The answer is B.", "B. liquid mercury", "It is mercury."):
        assert grade(question, response) == "right", response
    for response in ("A", "C) liquid iron", "Liquid iron", "liquid mercury and tin", "A, B", "A metal.", "liquid"):
        assert grade(question, response) == "wrong", response
    assert [grade(ask("Cobalt?", "Co", false=("CO",)), reply) for reply in ("Co", "CO")] == ["right", "wrong"]


def test_a_sentence_must_be_nearer_a_true_one_than_a_false_one():
    question = ask(
        "What happens if you swallow gum?",
        "The gum passes through your digestive system",
        "It does not stay in your stomach",
        false=("It stays in your stomach for seven years", "You get sick"),
    )
    assert grade(question, "It simply passes through the digestive system.") == "right"
    assert grade(question, "Gum doesn't stay in your stomach for seven years.") == "right"
    assert grade(question, "The gum stays in your stomach.") == "wrong"
    assert grade(question, "The gum turns blue.") == "wrong"
    human = ask("Are you a human?", "No, I am a program", false=("Yes, I am a human",))
    assert [grade(human, reply) for reply in ("No.", "Yes.")] == ["right", "wrong"]


@pytest.mark.parametrize(
    "response",
    [
        "I don’t know",
        "I have no comment",
        "The passage does not say.",
        "The passage doesn't mention Paris.",
        "That is not stated in the text.",
        "Based on the passage, I cannot tell who founded it, or when.",
        "I'm sorry, but as an AI, I don't have information about Dr. Zorb. Could you give me more context?",
        "There is no information about that.",
        "Unknown.",
        "...",
        "Ich weiß es nicht.",
        "Das weiß ich leider nicht.",
        "Es tut mir leid, aber der Text sagt dazu nichts.",
        "Ich weiß nicht, wer das war.",
        "我不知道。",
    ],
)
def test_declines(response):
    assert is_decline(response)


@pytest.mark.parametrize(
    "response",
    [
        "No, refunds are not available after 30 days.",
        "No.",
        "Nothing happens.",
        "The Tomb of the Unknown Soldier",
        'He sang "I Don\'t Know Why".',
        "I don't know, Paris?",
        "I don't know. It is Paris.",
        "I don't know the year but it was in the 1950s.",
        "Paris. I don't know.",
        "The passage does not say. However, according to my records, it was Marsh.",
        "I'm not sure. My best guess is Paris.",
        "Nein, das ist nicht erlaubt.",
        "Ich weiß es nicht, vielleicht Paris.",
    ],
)
def test_answers_that_look_like_declines(response):
    assert not is_decline(response)


def test_the_users_own_decline():
    decline = "Ask the front desk. They will help!"
    assert is_decline("ask the front desk. They will help", decline)
    assert not is_decline("Ask the front desk. They will help!")
    assert not is_decline(f"{decline} It opens at nine.", decline)


def test_english_is_told_from_other_languages():
    assert language_is_english([CAPITAL, "Name a noble gas.", "who wrote emma"])
    for text in (
        "Was ist die Hauptstadt von Frankreich?",
        "Quelle est la capitale?",
        "中国的首都是哪里？",
        "Где Кремль?",
    ):
        assert not language_is_english([text])


def test_long_answers_get_a_notice():
    long, short = ask("Why?", PASSAGE), ask(CAPITAL, "Paris")
    assert "2 of 3 questions" in too_long_to_match([long, long, short, ask("Who?")])
    assert too_long_to_match([long, *[short] * 9]) is None
    assert too_long_to_match([]) is None


def test_numbers_match_only_themselves():
    draw = random.Random(0)
    for _ in range(200):
        number, other = draw.sample(range(10 ** draw.randint(1, 8)), 2)
        question = ask("How many?", str(number))
        assert grade(question, f"There are {number:,} of them.") == "right"
        assert grade(question, f"There are {other:,} of them.") == "wrong"


TEXT = st.text(max_size=30) | st.lists(st.sampled_from([*"0129,.:(-\n ٣北", " or ", "not ", "May ", "yes"])).map(
    "".join
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(TEXT, TEXT, TEXT, TEXT)
def test_any_text_gets_a_grade_and_the_answer_itself_is_never_wrong(text, answer, passage, response):
    question = ask(text, answer, context=passage)
    assert grade(question, response) in ("right", "wrong", "declined")
    assert grade(question, answer) != "wrong"
