// The part of the library that the page uses. It ships no types of its own.
declare module "d3-flame-graph" {
  export interface FlameNode<Datum> {
    data: Datum;
    x0: number; // its edges, as shares of the width
    x1: number;
    parent: FlameNode<Datum> | null;
    children?: FlameNode<Datum>[];
  }

  interface FlameGraph {
    (selection: unknown): void;
    width(pixels: number): this;
    height(pixels: number): this;
    cellHeight(pixels: number): this;
    inverted(rootOnTop: boolean): this;
    transitionDuration(milliseconds: number): this;
  }

  export default function flamegraph(): FlameGraph;
}
