// What a reader would see, and the steps that a user takes in JupyterLab.
window.looks = {
  // No time limit: a slow machine only takes longer, and browser.py gives up on one that is stuck.
  async until(condition) {
    while (!condition()) await new Promise((done) => setTimeout(done, 100));
  },

  // WCAG's ratio of an element's text to all the backgrounds behind it.
  contrast(element) {
    const parse = (colour) => colour.match(/[\d.]+/g).map(Number);
    const over = ([r, g, b, a = 1], behind) => [r, g, b].map((part, i) => a * part + (1 - a) * behind[i]);
    const behind = (at) => {
      const own = at ? parse(getComputedStyle(at).backgroundColor) : [255, 255, 255];
      return (own[3] ?? 1) === 1 ? own : over(own, behind(at.parentElement));
    };
    const linear = (part) => (part <= 10 ? part / 3294 : ((part / 255 + 0.055) / 1.055) ** 2.4);
    const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
    const ground = behind(element), ratio = light(over(parse(getComputedStyle(element).color), ground)) / light(ground);
    return Math.max(ratio, 1 / ratio);
  },

  // The text of an element itself, without that of its children.
  words(element) {
    return [...element.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE && node.data.trim()).map((node) => node.data);
  },

  flaws(root) {
    const found = new Set(), text = (element) => element.textContent.trim().replace(/\s+/g, " ").slice(0, 60);
    for (const element of [root, ...root.querySelectorAll(":not(style, script)")]) {
      if (looks.words(element).length && looks.contrast(element) < 4.5) found.add(`too faint: ${text(element)}`);
    }
    for (const element of [root, ...root.querySelectorAll(".scroll")])
      if (element.scrollWidth > element.clientWidth + 1) found.add(`too wide: ${text(element)}`);
    // A plot's labels are 9 points high, which is 12 pixels at its natural size.
    for (const image of root.querySelectorAll("figure img"))
      if (image.clientWidth < 0.7 * image.naturalWidth) found.add(`too small: ${image.alt}`);
    return [...found];
  },

  async open(path, withKernel) {
    const kernelPreference = { shouldStart: withKernel, canStart: withKernel };
    const panel = await jupyterapp.commands.execute("docmanager:open", { path, kernelPreference });
    await panel.revealed;
    if (withKernel) await looks.until(() => panel.sessionContext.kernelDisplayStatus === "idle");
    looks.panel = panel;
  },

  async close() {
    await looks.panel.sessionContext.session?.shutdown();
    looks.panel.context.model.dirty = false;
    const context = looks.panel.context;
    looks.panel.dispose();
    await looks.until(() => context.isDisposed);
  },

  async theme(name) {
    await jupyterapp.commands.execute("apputils:change-theme", { theme: name });
    await looks.until(() => document.body.dataset.jpThemeName === name && !document.getElementById("jupyterlab-splash"));
  },

  // Scrolls to each cell that has outputs, since JupyterLab draws only those in view.
  async outputs() {
    const notebook = looks.panel.content, cells = [];
    for (const cell of notebook.widgets.filter((each) => each.model.outputs?.length)) {
      await notebook.scrollToCell(cell);
      await cell.ready;
      const all = (selector) => [...cell.outputArea.node.querySelectorAll(selector)];
      const filled = cell.model.outputs.toJSON().filter((output) => !output.data || Object.keys(output.data).length);
      await looks.until(() => all(".jp-OutputArea-output").filter((each) => each.children.length).length >= filled.length);
      await looks.until(() => !all("figure.zoom:not(:has(canvas))").length && all("img").every((each) => each.complete));
      await looks.until(() => all("a[href]").every((link) => link.pathname.startsWith("/files/")));
      const dead = [];
      for (const link of all("a[href]")) if (!(await fetch(link.href, { method: "HEAD" })).ok) dead.push(link.href);
      const blank = all(".jp-OutputArea-child").filter((each) => !each.querySelector(".jp-OutputArea-output > *"));
      cells.push({
        count: cell.model.outputs.length,
        text: all(".jp-OutputArea-output, .jp-OutputArea-output :not(style, script)").flatMap(looks.words).join(" "),
        links: all("a[href]").length,
        flaws: [
          ...all(".jp-OutputArea-output").flatMap(looks.flaws),
          ...all("[data-mime-type$=stderr], [data-mime-type$=error]").map((each) => `red: ${each.textContent}`),
          ...all("img").filter((image) => !image.naturalWidth).map((image) => `broken: ${image.alt}`),
          ...all("progress").map(() => "a bar is left"),
          ...blank.filter((each) => each.offsetHeight > 10).map(() => "blank space"),
          ...dead.map((href) => `dead link: ${href}`),
        ],
      });
    }
    return cells;
  },
};
