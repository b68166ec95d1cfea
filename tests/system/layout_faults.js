// Lists what a person could not reach on a page, and logs that whenever a page comes or changes.
window.layoutFaults = () => {
  const width = document.documentElement.clientWidth;
  const faults = document.documentElement.scrollWidth > width ? ["The page scrolls sideways"] : [];
  const isCutOff = (control) => {
    const { left, right } = control.getBoundingClientRect();
    for (let part = control; part; part = part.parentElement) {
      const { overflowX, position } = getComputedStyle(part);
      const edges = part.getBoundingClientRect();
      if (part !== control && overflowX === "auto") return false;
      if (overflowX !== "visible" && (left < edges.left - 1 || right > edges.right + 1)) return true;
      if (position === "fixed") break;
    }
    return left < 0 || right > width + 1;
  };
  for (const control of document.querySelectorAll("a[href], button, input, select, textarea, summary")) {
    if (control.checkVisibility() && isCutOff(control)) faults.push(`Cut off: ${control.outerHTML}`);
  }
  return faults;
};
function logLayoutFaults() {
  // An open <details> fires its event while the page is still without its styles.
  if (document.readyState !== "complete") return;
  for (const fault of layoutFaults()) console.log(`Layout of ${location}: ${fault}`);
}
for (const moment of ["load", "htmx:afterSettle", "toggle"]) {
  addEventListener(moment, logLayoutFaults, { capture: true });
}
