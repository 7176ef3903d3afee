"""The pages that a browser gets before it is signed in. They have no script, and repeat nothing of the request."""

from starlette.responses import HTMLResponse, Response

ASSETS = ("/static/icon.svg", "/static/css/base.css", "/static/css/widgets.css")
"""All that these pages load, and so need no token."""

# A form with no action is sent to the page's own address, so the browser keeps the part after "#".
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in · flowkit</title>
<link rel="icon" href="static/icon.svg">
<link rel="stylesheet" href="static/css/base.css">
<link rel="stylesheet" href="static/css/widgets.css">
<main><form class="sign-in" method="{method}">
<h1 class="brand"><img src="static/icon.svg" alt="" width="24" height="24">flowkit</h1>
{body}
</form></main>
</html>
"""
_FORM = """<div class="field"><label><span>Token</span>
<input name="token" type="password" autocomplete="current-password" required autofocus></label></div>
<button class="primary">Sign in</button>
<p class="muted">Ask whoever runs this console for a token. If that is you, it is <code>FLOWKIT_TOKEN</code> or else in
<code>.flowkit/console-token</code>. To look without changing anything, use <code>FLOWKIT_READ_TOKEN</code> or
<code>.flowkit/console-read-token</code>.</p>"""
_WRONG = '<div class="notice tone-bad" role="alert">That is not a token of this console. It may have changed.</div>'
_DOORSTEP = '<p>You followed a link from another site.</p><button class="primary" autofocus>Open the console</button>'


def sign_in_page(*, after_wrong_token: bool) -> Response:
    return HTMLResponse(_PAGE.format(method="post", body=_WRONG + _FORM if after_wrong_token else _FORM), 401)


def doorstep() -> Response:
    """A link followed from another site comes without the cookie. Asking again from here brings it."""
    return HTMLResponse(_PAGE.format(method="get", body=_DOORSTEP), 401)
