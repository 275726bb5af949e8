// Draws the page's figures, follows the reader's choices in them, and saves them.
"use strict";
const figures = (() => {
  const PNG_HEADER_BYTES = 33;
  const { theme, pngScale, pngResolution } = JSON.parse(document.getElementById("config").textContent);
  // The interpreter (ast) needs no eval, and the styles are ours, so the page's policy allows both.
  const settings = {
    mode: "vega-lite",
    actions: false,
    ast: true,
    renderer: "svg",
    defaultStyle: false,
    tooltip: { disableDefaultStyle: true },
  };
  const drawings = new Map(); // by figure, each with what it was drawn from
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

  // Makes a change that may alter heights, and leaves what the reader looks at where it was.
  function keepingPlace(change) {
    const topOf = (element) => element.getBoundingClientRect().top;
    const landmark = [...document.querySelectorAll("h2, figure")].find((each) => topOf(each) >= 0);
    const top = scrollY && landmark ? topOf(landmark) : null;
    change();
    if (top !== null && landmark.isConnected) scrollBy(0, topOf(landmark) - top);
  }

  function filled(part, chosen) {
    if (part === null || typeof part !== "object") return part;
    if (Array.isArray(part)) return part.map((item) => filled(item, chosen));
    if (part.$slot) return chosen[part.$slot[0]][part.$slot[1]];
    return Object.fromEntries(Object.entries(part).map(([key, item]) => [key, filled(item, chosen)]));
  }

  // Anywhere along a line, Vega shows the tooltip of its first point. Unseen points have their own.
  function withPointsForTips(layer) {
    if (layer.mark?.type !== "line" || !layer.encoding?.tooltip) return [layer];
    const { tooltip, ...encoding } = layer.encoding;
    const mark = { type: "circle", size: 120, opacity: 0, clip: layer.mark.clip };
    return [{ ...layer, encoding }, { ...layer, mark }];
  }

  async function drawIfChanged(figure) {
    const place = figure.querySelector(".chart");
    const width = place.clientWidth;
    const definition = figure.querySelector("script").textContent;
    const picks = [...figure.querySelectorAll("select")].map((each) => [each.name, each.selectedIndex]);
    const source = `${width} ${picks} ${definition}`;
    if (drawings.get(figure)?.source === source) return;
    const { chart, options } = JSON.parse(definition);
    const spec = filled(chart, Object.fromEntries(picks.map(([name, index]) => [name, options[name][index]])));
    if (spec.layer) spec.layer = spec.layer.flatMap(withPointsForTips);
    const config = { ...theme, params: [{ name: "room", value: width }] };
    const canvas = document.createElement("div");
    const { view, finalize } = await vegaEmbed(canvas, { ...spec, width, config }, settings);
    drawings.get(figure)?.finalize();
    drawings.set(figure, { view, finalize, source });
    keepingPlace(() => place.replaceChildren(canvas));
    await new Promise((resume) => setTimeout(resume));
  }

  async function drawAll() {
    for (const [figure, drawing] of drawings) {
      if (figure.isConnected) continue;
      drawing.finalize();
      drawings.delete(figure);
    }
    for (const figure of document.querySelectorAll("figure")) {
      keepApart(figure, figure.querySelector("select"));
      await drawIfChanged(figure).catch(console.error);
    }
  }

  // Two lists of the same things never show the same one: the other takes what this one had.
  function keepApart(figure, select) {
    const offers = (list) => JSON.stringify([...list.options].map((option) => option.value));
    const selects = [...figure.querySelectorAll("select")];
    for (const other of selects) {
      if (other === select || other.value !== select.value || offers(other) !== offers(select)) continue;
      const free = [...other.options].filter((option) => option.value !== select.value);
      const next = free.find((option) => option.value === select.shown) ?? free[0];
      if (next) next.selected = true;
    }
    for (const each of selects) each.shown = each.value;
  }

  async function image(view, format) {
    if (format === "svg") return new Blob([await view.toSVG()], { type: "image/svg+xml" });
    const canvas = await view.toCanvas(pngScale);
    const png = await new Promise((resolve) => canvas.toBlob(resolve));
    const parts = [png.slice(0, PNG_HEADER_BYTES), new Uint8Array(pngResolution), png.slice(PNG_HEADER_BYTES)];
    return new Blob(parts, { type: png.type });
  }

  async function save(figure, format) {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(await image(drawings.get(figure).view, format));
    link.download = `${figure.dataset.stem}.${format}`;
    link.click();
  }

  document.addEventListener("change", ({ target }) => {
    keepApart(target.closest("figure"), target);
    inTurn(drawAll);
  });
  document.addEventListener("click", ({ target }) => {
    if (target.dataset?.format) inTurn(() => save(target.closest("figure"), target.dataset.format));
  });
  window.addEventListener("resize", () => inTurn(drawAll));
  // Drawing may bring a scroll bar, which narrows the page.
  inTurn(() => drawAll().then(drawAll));

  return {
    // Makes a change to the page's content, and draws the figures that it has altered.
    update: (change) => inTurn(async () => {
      keepingPlace(change);
      await drawAll();
    }),
  };
})();
