// Talks to punchlog, and keeps the latest view of the PC.

export const state = { view: null, onView() {} };

const key = () => sessionStorage.getItem("pass");

// The ticket works once, and the key that it buys lasts as long as this tab.
export async function enter() {
  const ticket = location.hash.slice(1);
  history.replaceState(null, "", "/");
  if (ticket) {
    const response = await fetch("/enter", { method: "POST", body: ticket });
    if (response.ok) sessionStorage.setItem("pass", await response.text());
  }
  return Boolean(key());
}

const send = (name, more) =>
  fetch(`/api/${name}`, { headers: { authorization: `Bearer ${key()}` }, ...more });

function take(view) {
  if (state.view?.taken > view.taken) return;
  state.view = view;
  state.onView();
}

export async function call(name, values = {}) {
  try {
    const result = await (await send(name, { method: "POST", body: JSON.stringify(values) })).json();
    take(result.view);
    return result;
  } catch {
    const text = "punchlog did not answer. Close this window, and open it again.";
    return { lines: [], warnings: [], problems: [{ text }], data: {} };
  }
}

// Returns when punchlog has gone.
export async function watch() {
  const response = await send("watch");
  if (!response.ok) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done; ) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    if (lines.length) take(JSON.parse(lines.at(-1)));
  }
}

export function save({ name, data }) {
  const bytes = Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0));
  const link = document.createElement("a");
  Object.assign(link, { href: URL.createObjectURL(new Blob([bytes])), download: name }).click();
}

export const base64Of = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = reject;
    reader.readAsDataURL(file);
  });
