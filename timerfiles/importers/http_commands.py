"""The request that a curl or wget command makes, as a timer's target."""

import re
from typing import Any
from urllib.parse import quote, quote_plus, urlsplit

from timerfiles.errors import CannotImport
from timerfiles.importers.shell import Options, read_options

# Both programs wait far longer than a timer's default 10 s, and cron jobs tend to be slow.
LONGEST_TIMEOUT = 300
REFUSED_HEADERS = re.compile(
    "(webhook|xtimer)-.*|(proxy-)?connection|content-length|expect|host|keep-alive|te|trailer"
    "|transfer-encoding|upgrade",
    re.IGNORECASE,
)

# What each spelling of an option means to us. A trailing = says that it takes a value.
CURL = {
    "method": "X= request=",
    "head": "I head",
    "get": "G get",
    "url": "url=",
    "header": "H= header=",
    "User-Agent": "A= user-agent=",
    "Referer": "e= referer=",
    "cookie": "b= cookie=",
    "bearer": "oauth2-bearer=",
    "login": "u= user=",
    "data": "d= data= data-ascii= data-binary=",
    "raw": "data-raw=",
    "urlencode": "data-urlencode=",
    "json": "json=",
    "timeout": "m= max-time=",
    "retries": "retry=",
    "literal": "g globoff",
    "output": "o= output=",
    "redirects": "L location",
    "most redirects": "max-redirs=",
    "insecure": "k insecure",
    "harmless": "s silent S show-error f fail fail-with-body v verbose i include q disable N no-buffer "
    "4 ipv4 w= write-out= # progress-bar no-progress-meter compressed basic http1.1 connect-timeout= "
    "retry-delay= retry-max-time= retry-all-errors retry-connrefused",
}
WGET = {
    "method": "method=",
    "head": "spider",
    "header": "header=",
    "User-Agent": "U= user-agent=",
    "Referer": "referer=",
    "user": "user= http-user=",
    "password": "password= http-password=",
    "raw": "post-data= body-data=",
    "timeout": "T= timeout= read-timeout=",
    "tries": "t= tries=",
    "most redirects": "max-redirect=",
    "output": "O= output-document= o= output-file= a= append-output=",
    "insecure": "no-check-certificate",
    "harmless": "q quiet n= no-verbose v verbose S server-response 4 inet4-only delete-after "
    "auth-no-challenge connect-timeout= waitretry= retry-connrefused",
}
PROGRAMS = {"curl": CURL, "wget": WGET}


def convert(program: str, arguments: list[str], time_limit: float, notes: list[str]) -> dict[str, Any]:
    """The timer's fields. `time_limit` is the seconds after which something else ends the program, or 0."""
    options, urls = _parse(program, arguments)
    last = dict(options)
    url = _url(urls + [value for meaning, value in options if meaning == "url"], last)
    if program == "curl" and "literal" not in last and re.search(r"(?<!\$)\{.*\}|\[\w+-\w+.*\]", url):
        raise CannotImport("curl expands the {} or [] in its URL into several requests")
    body = _body(options, last_only=program == "wget")
    if "get" in last and body is not None:
        url, body = f"{url}{'&' if '?' in url else '?'}{body}", None
    usual_method = "HEAD" if "head" in last else "GET" if body is None else "POST"
    target: dict[str, Any] = {"url": url, "method": last.get("method", usual_method).upper()}
    if headers := _headers(options, body is not None, notes):
        target["headers"] = headers
    if body is not None:
        target["body"] = body
    seconds = min(filter(None, (_number(last.get("timeout", "0")), time_limit)), default=0)
    if seconds > LONGEST_TIMEOUT:
        notes.append(f"its timeout is cut to {LONGEST_TIMEOUT} s; for longer jobs see `complete_within`")
    target["timeout"] = f"{min(seconds or LONGEST_TIMEOUT, LONGEST_TIMEOUT):g}s"
    if program == "wget" and "timeout" in last:
        notes.append("wget's timeout limits each silence, but a timer's limits the whole answer")
    if (program == "wget" or "redirects" in last) and last.get("most redirects") != "0":
        target["follow_redirects"] = True
    fields: dict[str, Any] = {"target": target}
    if attempts := _number(last["retries"]) + 1 if "retries" in last else _number(last.get("tries", "0")):
        fields["retry"] = {"max_attempts": int(attempts)}
    notes += _differences(target, options)
    return fields


def _parse(program: str, arguments: list[str]) -> tuple[Options, list[str]]:
    """Each option by what it means to us, and the URLs."""
    spelled = PROGRAMS[program]
    meanings = {each.rstrip("="): meaning for meaning, several in spelled.items() for each in several.split()}
    options, urls = read_options(program, " ".join(spelled.values()), arguments, anywhere=True)
    return [(meanings[name.lstrip("-")], value) for name, value in options], urls


def _url(urls: list[str], last: dict[str, str]) -> str:
    if len(urls) != 1:
        raise CannotImport(f"it has {len(urls)} URLs, and a timer makes one request")
    if urls[0].startswith("${"):
        raise CannotImport("its URL starts with a variable that the crontab does not assign")
    scheme, rest = urls[0].split("://", 1) if re.match(r"\w+://", urls[0]) else ("http", urls[0])
    if scheme.lower() not in ("http", "https"):
        raise CannotImport(f"{scheme} is not HTTP")
    try:
        host = urlsplit(f"//{rest}").hostname
    except ValueError:
        host = None
    if not host:
        raise CannotImport("its URL has no valid host")
    user, _, password = last.get("login", "").partition(":")
    if user := last.get("user", user):
        login = (quote(_fixed(part), safe="") for part in (user, last.get("password", password)))
        rest = f"{':'.join(login)}@{re.sub(r'^[^/]*@', '', rest)}"
    return f"{scheme.lower()}://{rest}"


def _body(options: Options, last_only: bool) -> str | None:
    body = None
    for meaning, value in options:
        if meaning not in ("data", "raw", "json", "urlencode"):
            continue
        if re.match({"raw": "(?!)", "urlencode": "[^=]*@[^=]*$"}.get(meaning, "@"), value):
            raise CannotImport("its body is read from a file at each run")
        if meaning == "urlencode":
            name, content = value.split("=", 1) if "=" in value else ("", value)
            value = (f"{name}=" if name else "") + quote_plus(_fixed(content))
        joint = "" if meaning == "json" else "&"
        body = value if body is None or last_only else body + joint + value
    return body


def _headers(options: Options, has_body: bool, notes: list[str]) -> dict[str, str]:
    implied = {"Content-Type": "application/x-www-form-urlencoded"} if has_body else {}
    given: dict[str, str] = {}
    for meaning, value in options:
        if meaning == "header":
            name, colon, content = (part.strip() for part in value.partition(":"))
            if not colon or name.lower() in map(str.lower, given):
                raise CannotImport("one of its headers is read from a file, has no colon, or is given twice")
            given[name] = content
        elif meaning == "json":
            implied |= {"Content-Type": "application/json", "Accept": "application/json"}
        elif meaning == "bearer":
            implied["Authorization"] = f"Bearer {value}"
        elif meaning == "cookie":
            if "=" not in value:
                raise CannotImport("its cookies are read from a file")
            implied["Cookie"] = ";".join(filter(None, (implied.get("Cookie"), value)))
        elif meaning in ("User-Agent", "Referer"):
            implied[meaning] = value
    overridden = set(map(str.lower, given))
    headers = {name: value for name, value in implied.items() if name.lower() not in overridden} | given
    for name in filter(REFUSED_HEADERS.fullmatch, given):
        if name.lower() == "host":
            raise CannotImport("it sets the Host header, which a timer takes from its URL")
        notes.append(f"the {name} header is dropped: xtimer sets it")
        del headers[name]
    # An empty value is how curl is told to leave a header out.
    return {name: value for name, value in headers.items() if value}


def _differences(target: dict[str, Any], options: Options) -> list[str]:
    url, meanings = urlsplit(target["url"]), dict(options)
    credentials = [
        v for n, v in target.get("headers", {}).items() if re.search("auth|key|token|cookie", n, re.I)
    ]
    files = [value for meaning, value in options if meaning == "output" and value not in ("-", "/dev/null")]
    checks = {
        "the certificate will be checked, though the command turned that off": "insecure" in meanings,
        f"nothing is written to {', '.join(files)}": files,
        f"{url.hostname} will mean the machine that xtimer runs on": url.hostname
        in ("localhost", "127.0.0.1", "::1"),
        "it holds a secret: replace that with ${NAME} before you commit the file": url.password
        or any("${" not in value for value in credentials),
    }
    return [note for note, applies in checks.items() if applies]


def _fixed(text: str) -> str:
    if "${" in text:
        raise CannotImport(
            "a value that must be percent-encoded holds a variable that the crontab does not assign"
        )
    return text


def _number(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?|inf", text):
        raise CannotImport(f"{text!r} is not a number")
    return 0 if text == "inf" else float(text)
