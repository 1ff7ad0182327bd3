// Sets up @grafana/data as Grafana does when it starts.
import {
  applyFieldOverrides,
  createTheme,
  type DataFrame,
  type DataTransformerConfig,
  type DataTransformerInfo,
  displayNameOverrideProcessor,
  FieldConfigOptionsRegistry,
  type FieldConfigSource,
  FieldType,
  fieldMatchers,
  getFieldDisplayValuesProxy,
  identityOverrideProcessor,
  type ScopedVars,
  standardTransformers,
  standardTransformersRegistry,
  transformDataFrame,
} from "@grafana/data";
import { lastValueFrom } from "rxjs";

export const theme = createTheme();

const noEditor = (): null => null;

// The library expects a browser. Newer versions of Node have a navigator, which cannot be assigned to.
Object.defineProperties(globalThis, { window: { value: {} }, navigator: { value: { languages: ["en-US"] } } });

// Some have two names.
const transformers = new Set(Object.values(standardTransformers) as DataTransformerInfo[]);
standardTransformersRegistry.setInit(() =>
  [...transformers].map((transformer) => ({
    id: transformer.id,
    name: transformer.name,
    transformation: async () => transformer,
    editor: noEditor,
    imageDark: "",
    imageLight: "",
  })),
);

const fieldConfigRegistry = new FieldConfigOptionsRegistry(() =>
  ["displayName", "unit", "decimals", "min", "max", "noValue", "mappings", "links"].map((id) => ({
    id,
    name: id,
    path: id,
    process: id === "displayName" ? displayNameOverrideProcessor : identityOverrideProcessor,
    shouldApply: (field) => field.type !== FieldType.time,
    editor: noEditor,
    override: noEditor,
  })),
);

/** Fills in the cells that a link names, and leaves the dashboard's variables. */
export function replaceVariables(text: string, variables?: ScopedVars): string {
  const { frame, rowIndex } = variables?.__dataContext?.value ?? {};
  if (frame === undefined || rowIndex === undefined) {
    return text;
  }
  const cells = getFieldDisplayValuesProxy({ frame, rowIndex });
  return text.replace(/\$\{__data\.fields\.(\w+):percentencode\}/g, (whole, name: string) =>
    encodeURIComponent(String(cells[name] ?? whole)),
  );
}

/** Throws on a name that Grafana would skip in silence. */
export async function prepare(
  frames: DataFrame[],
  transformations: DataTransformerConfig[],
  fieldConfig: FieldConfigSource,
): Promise<DataFrame[]> {
  for (const { id } of transformations) {
    standardTransformersRegistry.get(id);
  }
  for (const { matcher, properties } of fieldConfig.overrides) {
    fieldMatchers.get(matcher.id);
    for (const { id } of properties) {
      fieldConfigRegistry.get(id);
    }
  }
  const data = await lastValueFrom(transformDataFrame(transformations, frames));
  return applyFieldOverrides({ data, fieldConfig, fieldConfigRegistry, replaceVariables, theme, timeZone: "utc" });
}
