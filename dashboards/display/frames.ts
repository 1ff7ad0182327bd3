// Stands in for Grafana's Prometheus data source, which turns a query's series into frames.
// Half of that runs in Grafana's server, so no library has it whole.
import { createDataFrame, type DataFrame, FieldType } from "@grafana/data";

export interface Target {
  refId: string;
  format?: string;
  legendFormat?: string;
}

/** As Prometheus writes it, with times in seconds. */
export interface Series {
  metric: Record<string, string>;
  values: [number, string][];
}

export function toFrames(targets: Target[], results: Series[][]): DataFrame[] {
  return targets.flatMap((target, i) => {
    const result = results[i] ?? [];
    if (target.format === "table") {
      // A query with no series still has its frame, which has no labels to merge on.
      return [tableFrame(target, result, targets.length > 1 ? `Value #${target.refId}` : "Value")];
    }
    return result.map((series) => seriesFrame(target, series));
  });
}

function times(series: Series): number[] {
  return series.values.map(([seconds]) => seconds * 1000);
}

function numbers(series: Series): number[] {
  return series.values.map(([, text]) => Number(text.replace("Inf", "Infinity")));
}

function tableFrame(target: Target, result: Series[], valueName: string): DataFrame {
  const labels = new Set(result.flatMap((series) => Object.keys(series.metric).sort()));
  const labelFields = [...labels].map((name) => ({
    name,
    type: FieldType.string,
    values: result.flatMap((series) => series.values.map(() => series.metric[name] ?? "")),
  }));
  return createDataFrame({
    refId: target.refId,
    fields: [
      { name: "Time", type: FieldType.time, values: result.flatMap(times) },
      ...labelFields,
      { name: valueName, type: FieldType.number, values: result.flatMap(numbers) },
    ],
  });
}

function seriesFrame(target: Target, series: Series): DataFrame {
  const labels = series.metric;
  const legend = target.legendFormat?.replace(/\{\{\s*(\w+)\s*\}\}/g, (_, name: string) => labels[name] ?? "");
  const config = { displayNameFromDS: legend };
  return createDataFrame({
    refId: target.refId,
    fields: [
      { name: "Time", type: FieldType.time, values: times(series) },
      { name: labels.__name__ ?? "Value", type: FieldType.number, labels, config, values: numbers(series) },
    ],
  });
}
