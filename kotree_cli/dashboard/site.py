"""The dashboard's addresses, and who may ask for them."""

import ipaddress
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from urllib.parse import urlencode, urlsplit

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from generator.store.reader import StudyReader, study_names
from generator.views.status import read_state
from kotree_cli.dashboard.cache import CachedPage
from kotree_cli.dashboard.summaries import Summaries
from kotree_cli.pages import Page, content_policy, render_page
from kotree_cli.reports.index import index_page
from kotree_cli.reports.standing import activity
from kotree_cli.reports.study import study_page
from specs import KotreeError
from specs.errors import quoted


def create_site(address: str, host_names: Collection[str] = ()) -> Flask:
    site = Flask(__name__, static_folder=None)
    allowed = {"localhost", *(name.lower() for name in host_names)}
    summaries = Summaries(address)
    index = CachedPage(lambda _: (index_page(address, summaries.if_ready), None))
    studies: dict[str, CachedPage] = {}

    @site.before_request
    def check_host() -> None:
        if not _is_ours(request.headers.get("Host", ""), allowed):
            abort(400, "this server does not go by that name; see kotree serve --allow-host")

    @site.get("/")
    def show_index() -> Response:
        return _answer(index, {}, home=None)

    @site.get("/study")
    def show_study() -> Response:
        name = request.args.get("name", "")
        if name not in studies and name not in study_names(address, read_only=True):
            abort(404, f"there is no study {quoted(name)}")
        build = partial(_build_study, address, name, summaries)
        cached = studies.setdefault(name, CachedPage(build, partial(_standing, address, name)))
        return _answer(cached, {"name": name}, home="./")

    @site.errorhandler(KotreeError)
    def explain(error: KotreeError) -> Response:
        return Response(str(error), 503, mimetype="text/plain")

    @site.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> Response:
        return Response(error.description, error.code, mimetype="text/plain")

    @site.after_request
    def protect(response: Response) -> Response:
        policy = f"{content_policy(live=True)}; frame-ancestors 'none'"
        response.headers["Content-Security-Policy"] = policy
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
        response.headers["Referrer-Policy"] = "no-referrer"
        response.headers["Cache-Control"] = "no-cache"
        return response

    return site


def _is_ours(header: str, allowed: Collection[str]) -> bool:
    """Whether a Host header is an allowed name or an IP address. This stops DNS rebinding."""
    with suppress(ValueError):
        name = urlsplit(f"//{header}").hostname or ""
        return name in allowed or bool(ipaddress.ip_address(name))
    return False


def _standing(address: str, name: str) -> object:
    """What a viewer must learn of at once, however long the study's page takes to build."""
    with StudyReader.open(address, name, read_only=True) as stored:
        state = read_state(stored)
        return stored.epoch, activity(state), bool(state.problems)


def _build_study(
    address: str, name: str, summaries: Summaries, known: object
) -> tuple[Page, object] | None:
    with StudyReader.open(address, name, read_only=True) as stored:
        state = read_state(stored)
        # As text, in which NaN equals NaN.
        version = repr((stored.token, stored.spec.text, state))
        if version == known:
            return None
        return study_page(stored, state, summaries.get(stored, state)), version


def _answer(cached: CachedPage, query: dict[str, str], home: str | None) -> Response:
    built, is_late = cached.get()
    if "content" in request.args:
        response = Response(built.content)
    else:
        source = f"?{urlencode(query | {'content': ''})}"
        response = Response(
            render_page(built.page, home=home, refresh_from=source, is_late=is_late)
        )
    # Sent with every answer, since a browser keeps the old headers that a 304 leaves out.
    response.headers["Kotree-Late"] = "yes" if is_late else "no"
    response.add_etag()
    response.make_conditional(request)
    return response
