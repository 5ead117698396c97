"""What countries and their parts are called, at home and in the console's languages. Each with its code."""

import gettext
from collections.abc import Iterable, Iterator

Named = tuple[str, str]
LANGUAGES = ("en", "zh_CN")


def _translated(domain: str, places: Iterable[Named]) -> Iterator[Named]:
    import pycountry

    catalogues = [
        gettext.translation(domain, pycountry.LOCALES_DIR, [each], fallback=True) for each in LANGUAGES
    ]
    for name, code in places:
        yield name, code
        yield from ((each.gettext(name), code) for each in catalogues)


def of_countries() -> Iterator[Named]:
    import pycountry  # only once a name is not one that the holidays library knows

    names = ((dict(each).get(key), each) for each in pycountry.countries for key in ("name", "common_name"))
    yield from _translated("iso3166-1", ((name, each.alpha_2) for name, each in names if name))


def of_subdivisions(country: str) -> Iterator[Named]:
    import pycountry

    parts = [each for each in pycountry.subdivisions if each.country_code == country]
    yield from _translated("iso3166-2", ((each.name, each.code.partition("-")[2]) for each in parts))
