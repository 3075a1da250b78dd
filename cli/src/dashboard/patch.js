// Makes the page equal to a newer one with the fewest changes, so that scroll positions and the focus stay.

/**
 * Changes `shown` until it is like `wanted`, whose nodes it may take.
 * @param {HTMLElement} shown
 * @param {HTMLElement} wanted
 * @returns {void}
 */
export function patch(shown, wanted) {
  const focused = document.activeElement;
  /** @type {Element[]} */
  const aroundFocus = [];
  for (let parent = focused?.parentElement; parent; parent = parent.parentElement) aroundFocus.push(parent);
  patchNode(shown, wanted, focused);
  // The focused link may have gone, as when its job has ended. The keyboard then goes on from nearby.
  if (focused && !focused.isConnected) {
    const nearest = aroundFocus.find((parent) => parent.isConnected && parent.hasAttribute("tabindex"));
    if (nearest instanceof HTMLElement) nearest.focus({ preventScroll: true });
  }
}

/**
 * Siblings with the same identity are paired in their order.
 * @param {Node} node
 * @returns {string}
 */
function identity(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key") ?? node.id}` : node.nodeName;
}

/**
 * @param {Node} shown
 * @param {Node} wanted
 * @param {Element | null} focused
 * @returns {void}
 */
function patchNode(shown, wanted, focused) {
  if (shown.isEqualNode(wanted)) return;
  if (shown instanceof Element && wanted instanceof Element) {
    patchAttributes(shown, wanted);
    patchChildren(shown, wanted, focused);
  } else {
    shown.nodeValue = wanted.nodeValue;
  }
}

/**
 * @param {Element} shown
 * @param {Element} wanted
 * @returns {void}
 */
function patchAttributes(shown, wanted) {
  // Whether a details element is open is the user's choice.
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
}

/**
 * @param {Element} shown
 * @param {Element} wanted
 * @param {Element | null} focused
 * @returns {void}
 */
function patchChildren(shown, wanted, focused) {
  /** @type {Map<string, ChildNode[]>} */
  const unpaired = new Map();
  for (const child of shown.childNodes) {
    const siblings = unpaired.get(identity(child)) ?? [];
    siblings.push(child);
    unpaired.set(identity(child), siblings);
  }
  const children = [...wanted.childNodes].map((child) => {
    const kept = unpaired.get(identity(child))?.shift();
    if (kept) patchNode(kept, child, focused);
    return kept ?? child;
  });
  for (const child of [...unpaired.values()].flat()) child.remove();

  let next = shown.firstChild;
  for (const child of children) {
    // An element loses its focus and its scroll when it is moved, so the others are moved around it.
    if (child === next || (child.parentNode === shown && mustStay(child, focused))) {
      next = child.nextSibling;
    } else {
      shown.insertBefore(child, next);
    }
  }
}

/**
 * @param {Node} node
 * @param {Element | null} focused
 * @returns {boolean}
 */
function mustStay(node, focused) {
  return node.contains(focused) || (node instanceof Element && node.matches(".scroll, :has(.scroll)"));
}
