// Reads a JSON list of panels with their queries' results, and writes the text that each would show.
// agent/test/monitoring judges it.
import { json } from "node:stream/consumers";
import {
  type DataFrame,
  type DataTransformerConfig,
  type Field,
  type FieldConfigSource,
  FieldType,
  formattedValueToString,
  getFieldDisplayName,
  getFieldDisplayValues,
  type ReduceDataOptions,
  sortDataFrame,
} from "@grafana/data";
import { type Series, type Target, toFrames } from "./frames";
import { prepare, replaceVariables, theme } from "./grafana";

interface Panel {
  type: string;
  targets: Target[];
  transformations?: DataTransformerConfig[];
  fieldConfig: FieldConfigSource;
  options: { reduceOptions: ReduceDataOptions; sortBy?: { displayName: string; desc?: boolean }[] };
}

interface Reading {
  panel: Panel;
  results: Series[][];
}

/** A stat has a row for each figure. A graph has one for each line, with its name and latest value. */
interface View {
  rows: string[][];
  columns?: string[];
  sortedBy?: string;
  links?: string[][];
}

function text(field: Field, value: unknown): string {
  return field.display ? formattedValueToString(field.display(value)) : String(value);
}

function table(panel: Panel, frames: DataFrame[]): View {
  // Any other frame is hidden behind a menu.
  const [frame] = frames;
  if (frame === undefined) {
    return { rows: [] };
  }
  const columns = frame.fields.map((field) => getFieldDisplayName(field, frame, frames));
  const order = panel.options.sortBy?.[0];
  const sortIndex = order ? columns.indexOf(order.displayName) : -1;
  // Sorting copies the fields, but their links still read the rows of the original.
  const places = { name: "", type: FieldType.number, config: {}, values: [...Array(frame.length).keys()] };
  const sorted = sortDataFrame({ ...frame, fields: [...frame.fields, places] }, sortIndex, order?.desc);
  const rows: number[] = sorted.fields.at(-1)?.values ?? [];
  return {
    columns,
    sortedBy: columns[sortIndex],
    rows: rows.map((row) => frame.fields.map((field) => text(field, field.values[row]))),
    links: rows.map((valueRowIndex) =>
      frame.fields.flatMap((field) => field.getLinks?.({ valueRowIndex }) ?? []).map((link) => link.href),
    ),
  };
}

function stat({ fieldConfig, options: { reduceOptions } }: Panel, data: DataFrame[]): View {
  const figures = getFieldDisplayValues({ data, fieldConfig, reduceOptions, replaceVariables, theme });
  return { rows: figures.map((figure) => [formattedValueToString(figure.display)]) };
}

function graph(_: Panel, frames: DataFrame[]): View {
  const rows = frames.flatMap((frame) =>
    frame.fields
      .filter((field) => field.type === FieldType.number)
      // A graph leaves a gap for what is not finite.
      .map((field) => [
        getFieldDisplayName(field, frame, frames),
        text(field, field.values.filter(Number.isFinite).at(-1)),
      ]),
  );
  return { rows };
}

const panelTypes: Record<string, (panel: Panel, frames: DataFrame[]) => View> = { table, stat, timeseries: graph };

async function display({ panel, results }: Reading): Promise<View> {
  const draw = panelTypes[panel.type];
  if (draw === undefined) {
    throw new Error(`cannot display a panel of the type ${panel.type}`);
  }
  const fieldConfig = { defaults: panel.fieldConfig.defaults, overrides: panel.fieldConfig.overrides ?? [] };
  return draw(panel, await prepare(toFrames(panel.targets, results), panel.transformations ?? [], fieldConfig));
}

async function main(): Promise<void> {
  const readings = (await json(process.stdin)) as Reading[];
  process.stdout.write(JSON.stringify(await Promise.all(readings.map(display))));
}

void main();
