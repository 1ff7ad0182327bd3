// Where the profile comes from: the page itself once it is saved, and else the server.
import { decode } from "./decode";
import type { Profile } from "./profile";

export const origin = document.documentElement.dataset.origin as "saved" | "file" | "live";

async function request(path: string, method: string): Promise<Profile> {
  const response = await fetch(path, { method }).catch(() => {
    throw new Error("oakum ui is no longer running");
  });
  if (!response.ok) throw new Error((await response.text()).trim());
  return decode(await response.arrayBuffer());
}

async function unpack(base64: string): Promise<Profile> {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return decode(await new Response(stream).arrayBuffer());
}

export function load(): Promise<Profile> {
  if (origin !== "saved") return request("profile", "GET");
  return unpack(document.getElementById("profile")?.textContent ?? "").catch(() => {
    throw new Error("This file is truncated or damaged. Save it again with `oakum ui -o`");
  });
}

export const reload = (): Promise<Profile> => request("refresh", "POST");
