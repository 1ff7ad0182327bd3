// The one tooltip that all charts share.
import { type Child, h, put, styled } from "./dom";

const GAP = 14;

export const tooltip = h("div", { class: "tooltip", role: "tooltip", hidden: "" });

export function showTooltip(at: { clientX: number; clientY: number }, ...content: Child[]): void {
  put(tooltip, ...content).hidden = false;
  const { offsetWidth, offsetHeight } = tooltip;
  const below = at.clientY + GAP + offsetHeight < innerHeight;
  styled(tooltip, {
    left: `${Math.max(0, Math.min(at.clientX + GAP, innerWidth - offsetWidth - GAP))}px`,
    top: `${below ? at.clientY + GAP : Math.max(0, at.clientY - GAP - offsetHeight)}px`,
  });
}

export function hideTooltip(): void {
  tooltip.hidden = true;
}
