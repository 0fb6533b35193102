"""A framework, and not the script, configures a library, extends it, and loads one of its submodules."""

from _installer import install
from _workers import show

install(
    "lexis",
    __init__="""
        class Context:
            stack = []
        def stem(word):
            return word[:4]
        def analyse(word):
            return stem(word), [context.language for context in Context.stack]
    """,
    extras="WORDS = ['the']",
)
install(
    "conductor",
    __init__="""
        import lexis
        def begin(language):
            import lexis.extras
            class Session(lexis.Context):
                pass
            session = Session()
            session.language = language
            lexis.Context.stack.append(session)
            lexis.extras.WORDS.append(language)
            lexis.stem = lambda word, before=lexis.stem: before(word).swapcase()
    """,
)

import conductor
import lexis


def analysis():
    return lexis.analyse("walking"), hasattr(lexis, "extras") and lexis.extras.WORDS


def main():
    show(analysis)
    for language in ("de", "fr"):
        conductor.begin(language)
        show(analysis)


main()
