// Building elements, and updating the document in place. Strings become text nodes here, and never markup.

const present = (child) => child || child === 0;

// h("td.name", ...children) builds an element. The tag defaults to div.
export function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag || "div");
  if (classes.some(Boolean)) element.className = classes.join(" ").trim();
  element.append(...children.flat(Infinity).filter(present));
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = set(attributes, document.createElementNS("http://www.w3.org/2000/svg", tag));
  element.append(...children.flat(Infinity).filter(present));
  return element;
}

export function set(attributes, element) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

export const titled = (title, element) => set({ title }, element);

// keyed names an element, so that update finds it again when its siblings change.
export const keyed = (key, element) => set({ "data-key": key }, element);

const selected = (node) => !getSelection().isCollapsed && getSelection().containsNode(node, true);
const inUse = (node) => selected(node) || node.contains(document.activeElement) || node.matches?.(":active");

// identities names each node by its key or else its tag, and by its place among those that share that.
function identities(nodes) {
  const counts = new Map();
  return nodes.map((node) => {
    const name = `${node.nodeName} ${node.dataset?.key ?? ""}`;
    counts.set(name, (counts.get(name) ?? 0) + 1);
    return `${counts.get(name)} ${name}`;
  });
}

// update gives parent the children that are wanted. It keeps the nodes that it can, so that a
// click, the focus and a selection outlast it. Selected text stays as it was.
export function update(parent, ...children) {
  const wanted = [...h("", children).childNodes];
  const names = identities(wanted);
  const existing = [...parent.childNodes];
  const byName = new Map(identities(existing).map((name, i) => [name, existing[i]]));
  const nodes = wanted.map((node, i) => (byName.has(names[i]) ? refresh(byName.get(names[i]), node) : node));

  const kept = new Set(nodes);
  for (const node of existing) {
    if (!kept.has(node)) node.remove();
  }
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node !== next && node.parentNode === parent && inUse(node)) {
      // Moving it would end its use, so the nodes in its way move instead.
      while (node.previousSibling !== next.previousSibling) {
        const displaced = next;
        next = next.nextSibling;
        displaced.remove();
      }
    }
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function refresh(node, wanted) {
  if (node.isEqualNode(wanted)) return node;
  if (node instanceof Text) {
    if (!selected(node)) node.data = wanted.data;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  update(node, [...wanted.childNodes]);
  return node;
}
