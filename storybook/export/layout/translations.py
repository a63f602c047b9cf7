"""Language codes and the fixed phrases of a book, by language name."""

from typing import NamedTuple


class Translations(NamedTuple):
    """A page whose phrase is empty shows an ornament instead."""

    language_code: str = "und"
    the_end: str = ""
    belongs_to: str = ""
    retelling_heading: str = ""
    drawing_heading: str = ""
    writing_heading: str = ""
    autographs_heading: str = ""
    author_heading: str = ""


# fmt: off
_TRANSLATIONS = {
    "english": Translations("en", "The End", "This book belongs to", "Tell the story again",
                            "Draw your favourite part", "What happens next?",
                            "Messages for you", "About the author"),
    "spanish": Translations("es", "Fin", "Este libro es de", "Cuenta la historia otra vez",
                            "Haz tu propio dibujo", "¿Qué pasa después?", "Mensajes para ti"),
    "french": Translations("fr", "Fin", "Ce livre appartient à", "Raconte l’histoire à ton tour",
                           "Fais ton propre dessin", "Et ensuite\u00a0?", "Des mots pour toi"),
    "german": Translations("de", "Ende", "Dieses Buch gehört", "Erzähl die Geschichte noch einmal",
                           "Mal dein eigenes Bild", "Wie geht es weiter?", "Grüße für dich"),
    "italian": Translations("it", "Fine", "Questo libro è di", "Racconta di nuovo la storia",
                            "Fai il tuo disegno", "E poi che succede?", "Messaggi per te"),
    "portuguese": Translations("pt", "Fim", "Este livro pertence a"),
    "dutch": Translations("nl", "Einde", "Dit boek is van"),
    "swedish": Translations("sv", "Slut", "Den här boken tillhör"),
    "polish": Translations("pl", "Koniec", "Ta książka należy do"),
    "czech": Translations("cs", "Konec"),
    "greek": Translations("el", "Τέλος"),
    "russian": Translations("ru", "Конец"),
    "ukrainian": Translations("uk", "Кінець"),
    "turkish": Translations("tr", "Son"),
    "indonesian": Translations("id", "Tamat"),
    "vietnamese": Translations("vi", "Hết"),
    "arabic": Translations("ar", "النهاية"),
    "hebrew": Translations("he", "הסוף"),
    "persian": Translations("fa", "پایان"),
    "urdu": Translations("ur", "ختم شد"),
    "hindi": Translations("hi", "समाप्त"),
    "thai": Translations("th", "จบ"),
    "chinese": Translations("zh", "完"),
    "japanese": Translations("ja", "おしまい"),
    "korean": Translations("ko", "끝"),
}
# fmt: on


def get_translations(language: str) -> Translations:
    return _TRANSLATIONS.get(language.strip().casefold(), Translations())
