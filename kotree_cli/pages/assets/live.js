// Keeps a served page up to date, and says when it is not.
"use strict";
(async () => {
  const REFRESH_MS = 2000;
  const PATIENCE_MS = 8000;
  // A connection can die in silence, and only a new one would get through.
  const GIVE_UP_MS = 60000;
  const SILENCE = "the server does not answer";
  const status = document.getElementById("live");
  if (!status) return;
  const main = document.querySelector("main");
  let shown = null; // the content that the page last took in whole

  function say(text, className) {
    if (status.textContent !== text) Object.assign(status, { textContent: text, className });
  }

  const sayNotLive = (cause) => say(`Not live: ${cause}`, "lost");

  async function latestContent() {
    const warning = setTimeout(sayNotLive, PATIENCE_MS, SILENCE);
    try {
      const signal = AbortSignal.timeout(GIVE_UP_MS);
      const response = await fetch(status.dataset.source, { cache: "no-cache", signal });
      const text = await response.text();
      if (response.headers.get("Kotree-Late") === "yes") sayNotLive(status.dataset.late);
      else if (response.ok) return text;
      else if (response.headers.get("Content-Type")?.startsWith("text/plain")) sayNotLive(text);
      else sayNotLive(`the server answers with error ${response.status}`); // a proxy's page
    } catch {
      sayNotLive(SILENCE);
    } finally {
      clearTimeout(warning);
    }
    return null;
  }

  async function refresh() {
    const content = await latestContent();
    if (content === null) return;
    let isHeld = false;
    if (content !== shown) {
      const newer = Object.assign(document.createElement("main"), { innerHTML: content });
      await figures.update(() => (isHeld = patch(main, newer)));
      shown = isHeld ? null : content;
    }
    if (isHeld) say("Live, but for the selected text", "held");
    else say("Live", "");
  }

  for (;;) {
    await new Promise((resume) => {
      setTimeout(resume, REFRESH_MS);
      document.onvisibilitychange = resume;
    });
    if (!document.hidden) await refresh();
  }
})();
