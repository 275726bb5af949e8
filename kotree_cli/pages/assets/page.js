"use strict";
(() => {
  const REFRESH_MS = 2000;
  const PNG_SCALE = 300 / 72;
  const theme = JSON.parse(document.getElementById("config").textContent);
  // The interpreter (ast) needs no eval, and the styles are ours, so the page's policy allows both.
  const settings = {
    mode: "vega-lite",
    actions: false,
    ast: true,
    renderer: "svg",
    defaultStyle: false,
    tooltip: { disableDefaultStyle: true },
  };
  const picked = new Map(); // the labels that the reader chose, by figure and choice
  const drawings = new WeakMap(); // by figure
  let main = document.querySelector("main");
  let work = Promise.resolve();

  // One change to the page at a time, so that an older drawing never replaces a newer one.
  function inTurn(task) {
    work = work.then(async () => {
      document.body.setAttribute("aria-busy", "true");
      await task().catch(console.error);
      document.body.setAttribute("aria-busy", "false");
    });
    return work;
  }

  function filled(part, chosen) {
    if (part === null || typeof part !== "object") return part;
    if (Array.isArray(part)) return part.map((item) => filled(item, chosen));
    if (part.$slot) return chosen[part.$slot[0]][part.$slot[1]];
    return Object.fromEntries(Object.entries(part).map(([key, item]) => [key, filled(item, chosen)]));
  }

  async function draw(figure) {
    const { chart, options } = JSON.parse(figure.querySelector("script").textContent);
    const chosen = {};
    for (const select of figure.querySelectorAll("select")) {
      const label = picked.get(`${figure.id} ${select.name}`);
      const option = [...select.options].find((each) => each.text === label);
      if (option) option.selected = true;
      chosen[select.name] = options[select.name][select.selectedIndex];
    }
    const place = figure.querySelector(".chart");
    const width = place.clientWidth;
    const config = { ...theme, params: [{ name: "room", value: width }] };
    const canvas = document.createElement("div");
    const drawing = await vegaEmbed(canvas, { ...filled(chart, chosen), width, config }, settings);
    drawings.get(figure)?.finalize();
    drawings.set(figure, drawing);
    place.replaceChildren(canvas);
    place.dataset.width = width;
  }

  async function drawAll(root) {
    for (const figure of root.querySelectorAll("figure")) {
      const place = figure.querySelector(".chart");
      if (Number(place.dataset.width) === place.clientWidth) continue;
      await draw(figure).catch(console.error);
      await new Promise((resume) => setTimeout(resume));
    }
  }

  async function save(figure, format) {
    const link = document.createElement("a");
    link.href = await drawings.get(figure).view.toImageURL(format, format === "png" ? PNG_SCALE : 1);
    link.download = `${figure.dataset.stem}.${format}`;
    link.click();
  }

  // Drawn out of sight at the same width, so that the page neither flickers nor jumps.
  async function replaceContent(next) {
    next.style.cssText = "position: fixed; top: 0; left: 0; right: 0; visibility: hidden";
    main.after(next);
    await drawAll(next);
    const { scrollX, scrollY } = window;
    const landmark = [...main.querySelectorAll("section, figure")].find(
      (each) => each.getBoundingClientRect().top >= 0,
    );
    const top = landmark?.getBoundingClientRect().top;
    const focused = document.activeElement;
    const focusedIn = focused.closest("figure")?.id;
    main.querySelectorAll("figure").forEach((figure) => drawings.get(figure)?.finalize());
    next.style.cssText = "";
    main.remove();
    main = next;
    window.scrollTo(scrollX, scrollY);
    const same = scrollY && landmark && document.getElementById(landmark.id);
    if (same) window.scrollBy(0, same.getBoundingClientRect().top - top);
    const selects = document.getElementById(focusedIn)?.querySelectorAll("select") ?? [];
    [...selects].find((each) => each.name === focused.name)?.focus({ preventScroll: true });
    await redrawPicked();
  }

  async function redrawPicked() {
    for (const figure of main.querySelectorAll("figure")) {
      const isBehind = (select) => {
        const label = picked.get(`${figure.id} ${select.name}`);
        return label !== undefined && label !== select.selectedOptions[0].text;
      };
      if ([...figure.querySelectorAll("select")].some(isBehind)) await draw(figure);
    }
  }

  const isChoosing = () => CSS.supports("selector(:open)") && main.querySelector("select:open");

  async function follow(live) {
    let shown = main.cloneNode(true); // as it came, before any drawing
    for (;;) {
      await new Promise((resume) => setTimeout(resume, REFRESH_MS));
      if (document.hidden || isChoosing()) continue;
      try {
        const response = await fetch(live.dataset.source, { cache: "no-cache" });
        const html = await response.text();
        if (!response.ok) throw new Error(html);
        const latest = document.createElement("main");
        latest.innerHTML = html;
        if (!latest.isEqualNode(shown)) await inTurn(() => replaceContent(latest.cloneNode(true)));
        shown = latest;
        live.textContent = "Live";
        live.className = "";
      } catch (error) {
        const cause = error instanceof TypeError ? "the server does not answer" : error.message;
        live.textContent = `Not live: ${cause}`;
        live.className = "lost";
      }
    }
  }

  document.addEventListener("change", ({ target }) => {
    const { id } = target.closest("figure");
    picked.set(`${id} ${target.name}`, target.selectedOptions[0].text);
    inTurn(async () => draw(document.getElementById(id)));
  });
  document.addEventListener("click", ({ target }) => {
    if (target.dataset?.format) save(target.closest("figure"), target.dataset.format);
  });
  window.addEventListener("resize", () => inTurn(() => drawAll(main)));
  // Drawing may bring a scroll bar, which narrows the page.
  inTurn(() => drawAll(main).then(() => drawAll(main)));
  const live = document.getElementById("live");
  if (live) follow(live);
})();
