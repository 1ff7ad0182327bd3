// All of the page is built here, from elements and text nodes. Nothing is ever parsed as markup.

export type Child = Node | string | false | undefined;
type Attributes = Record<string, string | number | false | undefined>;

function fill<E extends Element>(element: E, attributes: Attributes, children: Child[]): E {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  return put(element, ...children);
}

export function put<E extends Element>(element: E, ...children: Child[]): E {
  element.replaceChildren(...children.filter((child): child is Node | string => Boolean(child)));
  return element;
}

export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  return fill(document.createElement(tag), attributes, children);
}

export function svg<Tag extends keyof SVGElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): SVGElementTagNameMap[Tag] {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function button(attributes: Attributes, action: () => void, ...children: Child[]): HTMLButtonElement {
  const element = h("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", action);
  return element;
}

// The page's policy forbids style attributes, and allows this.
export function styled<E extends HTMLElement>(element: E, properties: Record<string, string>): E {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(name, value);
  return element;
}

// Calls draw once the caller has put the element in the page, and again whenever its width changes.
export function onWidth(element: Element, draw: (width: number) => void): void {
  let drawn = 0;
  const check = (): void => {
    const width = element.clientWidth;
    if (width === 0 || width === drawn) return;
    drawn = width;
    draw(width);
  };
  queueMicrotask(check);
  // Drawing inside the observer would resize what it observes.
  new ResizeObserver(() => requestAnimationFrame(check)).observe(element);
}

// Gives the focus back to the element with the same id, if a redraw has replaced it.
export function keepingFocus(redraw: () => void): void {
  const focused = document.activeElement;
  redraw();
  if (focused?.id && !focused.isConnected) document.getElementById(focused.id)?.focus({ preventScroll: true });
}
