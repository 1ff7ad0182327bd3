// Draws a call tree with d3-flame-graph, and gives it the page's colours, tooltip and keys.
import flamegraph, { type FlameNode } from "d3-flame-graph";
import { select } from "d3-selection";
import type { Call } from "./call-tree";
import type { Child } from "./dom";
import type { Level } from "./severity";
import { hideTooltip, showTooltip } from "./tooltip";

const CELL_PIXELS = 22;

type Node = FlameNode<Call>;

export interface Behaviour {
  levelOf: (call: Call) => Level;
  label: (call: Call) => string;
  describe: (call: Call) => Child[];
  activate: (call: Call) => void;
  focusDepth: number;
}

const depthOf = (call: Call): number => 1 + Math.max(0, ...call.children.map(depthOf));

function neighbour(node: Node, key: string): Node | null | undefined {
  const siblings = node.parent?.children ?? [];
  const index = siblings.indexOf(node);
  const neighbours: Record<string, Node | null | undefined> = {
    ArrowUp: node.parent,
    ArrowDown: node.children?.[0],
    ArrowLeft: siblings[index - 1],
    ArrowRight: siblings[index + 1],
  };
  return neighbours[key];
}

export function drawFlameGraph(holder: HTMLElement, root: Call, width: number, behaviour: Behaviour): void {
  const { levelOf, label, describe, activate, focusDepth } = behaviour;
  holder.replaceChildren();
  const chart = flamegraph()
    .width(width)
    .height(depthOf(root) * CELL_PIXELS)
    .cellHeight(CELL_PIXELS)
    .inverted(true)
    .transitionDuration(0);
  select(holder).datum(root).call(chart);

  const cells = select(holder).selectAll<SVGGElement, Node>("g");
  const isFocus = ({ data }: Node): boolean => !data.isRest && data.path.length === focusDepth;
  cells.selectAll("title").remove();
  // The library grows each new cell from nothing, whatever its transition's duration. A style outranks that.
  cells.select("rect").style("width", ({ x0, x1 }) => `${(x1 - x0) * width}px`);
  cells
    .attr("role", "button")
    .attr("aria-label", ({ data }) => label(data))
    .attr("data-level", ({ data }) => levelOf(data))
    .attr("id", (node) => (isFocus(node) ? "flame-focus" : null))
    .attr("tabindex", (node) => (isFocus(node) ? 0 : -1))
    .classed("rest", ({ data }) => data.isRest)
    .classed("above", ({ data }) => data.path.length < focusDepth)
    // The library's own zoom could not bring back the calls that were too narrow to draw.
    .on("click", (_, { data }) => activate(data))
    .on("mousemove", (event: MouseEvent, { data }) => showTooltip(event, ...describe(data)))
    .on("mouseout blur", hideTooltip)
    .on("keydown", (event: KeyboardEvent, node) => {
      if (event.key === "Enter") activate(node.data);
      else if (!event.key.startsWith("Arrow") || event.altKey) return;
      event.preventDefault();
      const next = neighbour(node, event.key);
      const cell = cells.filter((other) => other === next).node();
      if (!next || !cell) return;
      cell.focus();
      const { left, bottom } = cell.getBoundingClientRect();
      showTooltip({ clientX: left, clientY: bottom }, ...describe(next.data));
    });
}
