// Writes the page's script and styles to ../bundle, with the licence of each package that is in them.
import { readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const { metafile } = await build({
  entryPoints: { page: "src/main.ts" },
  outdir: "../bundle",
  bundle: true,
  minify: true,
  metafile: true,
  target: "es2022",
  logLevel: "warning",
});

const packages = new Set(Object.keys(metafile.inputs).flatMap((path) => path.match(/^node_modules\/[^/]+/) ?? []));
const notices = [...packages].sort().map((directory) => {
  const { name, version } = JSON.parse(readFileSync(`${directory}/package.json`, "utf8"));
  return `${name} ${version}\n\n${readFileSync(`${directory}/LICENSE`, "utf8")}`;
});
writeFileSync("../bundle/licences.txt", notices.join("\n\n"));
