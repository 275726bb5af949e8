// Brings the page in line with a newer one, in place, so that the focus, the selected text and the
// reader's choices stay. Returns whether selected text was kept from changing.
"use strict";
function patch(main, newer) {
  const selection = getSelection();
  const { anchorNode, anchorOffset, focusNode, focusOffset } = selection;
  const range = selection.isCollapsed ? null : selection.getRangeAt(0).cloneRange();
  const selected = selection.toString();
  const focused = document.activeElement;
  let isHeld = false;

  // Whether the reader has selected some text of this element, which must then wait.
  function holds(element) {
    if (!range?.intersectsNode(element)) return false;
    const part = document.createRange();
    part.selectNodeContents(element);
    if (element.contains(range.startContainer)) part.setStart(range.startContainer, range.startOffset);
    if (element.contains(range.endContainer)) part.setEnd(range.endContainer, range.endOffset);
    const hasText = part.toString().trim() !== "";
    isHeld ||= hasText;
    return hasText;
  }

  const keyOf = ({ id, tagName, className, dataset }) => id || `${tagName} ${className} ${dataset.key}`;

  // For each new child, the old one that it is a later state of. Unchanged ones are paired first.
  function pair(olds, news) {
    const free = new Set(olds);
    const take = (fits) => {
      const found = [...free].find(fits);
      free.delete(found);
      return found;
    };
    return news
      .map((next) => take((old) => old.isEqualNode(next)))
      .map((same, index) => same ?? take((old) => keyOf(old) === keyOf(news[index])));
  }

  function patchChildren(parent, next) {
    const news = [...next.children];
    const olds = pair([...parent.children], news);
    for (const old of [...parent.children]) {
      if (!olds.includes(old) && !holds(old)) old.remove();
    }
    let place = parent.firstElementChild;
    news.forEach((child, index) => {
      const old = olds[index];
      if (old) patchElement(old, child);
      while (place && !olds.includes(place)) place = place.nextElementSibling;
      if (old === place) place = place.nextElementSibling;
      else parent.insertBefore(old ?? child, place);
    });
  }

  function patchSelect(select, next) {
    const { value } = select;
    select.replaceChildren(...next.options);
    const kept = [...select.options].find((option) => option.value === value);
    const shown = kept ?? [...select.options].find((option) => option.defaultSelected);
    shown.selected = true;
  }

  function patchElement(old, next) {
    if (old.isEqualNode(next) || old.matches(".chart")) return;
    // A figure's script is what its chart is drawn from.
    if (old.matches("script") && holds(old.parentElement.querySelector(".chart"))) return;
    if (old.matches("select")) patchSelect(old, next);
    else if (old.children.length && next.children.length) patchChildren(old, next);
    else if (old.innerHTML !== next.innerHTML && (old.matches("script") || !holds(old))) {
      old.replaceChildren(...next.childNodes);
    }
    for (const { name, value } of next.attributes) old.setAttribute(name, value);
  }

  patchChildren(main, newer);
  // An element that has moved, as a figure does when the ranking changes, has lost both.
  if (selection.toString() !== selected && anchorNode.isConnected && focusNode.isConnected) {
    const within = (node, offset) => [node, Math.min(offset, node.length ?? node.childNodes.length)];
    selection.setBaseAndExtent(...within(anchorNode, anchorOffset), ...within(focusNode, focusOffset));
  }
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  return isHeld;
}
