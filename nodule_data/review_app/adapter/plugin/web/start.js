// FiftyOne loads this file as a plain script. It is the only one that touches the App's own JavaScript.
(() => {
  const { Operator, OperatorConfig, executeOperator, registerOperator } = window.__foo__;
  const state = window.__fos__;
  const PLUGIN = "@nodule-data/verdicts";
  const folder = new URL(".", document.currentScript.src);
  const jobs = new Map();
  let jobCount = 0;

  // What the App shows, and what is selected in it.
  const read = (ctx) => ({
    view: { dataset: ctx.datasetName, stages: ctx.view, filters: ctx.filters, extended: ctx.extended },
    openTile: ctx.currentSample,
    selectedTiles: [...(ctx.selectedSamples instanceof Map ? ctx.selectedSamples.keys() : (ctx.selectedSamples ?? []))],
    selectedBoxes: Object.values(ctx.selectedLabels ?? {}).map((label) => ({
      tile: label.sampleId ?? label.sample_id,
      box: label.labelId ?? label.label_id,
    })),
  });

  // An operator is how a plugin reaches the App's state.
  const inApp = (job) =>
    new Promise((resolve) => {
      jobs.set(++jobCount, (ctx) => resolve(job(ctx)));
      executeOperator(`${PLUGIN}/bridge`, { job: jobCount });
    });

  const app = {
    read: () => inApp(read),
    swapTiles: (tiles) => inApp(({ hooks }) => tiles.forEach(hooks.refreshSample)),
    deselect: () => inApp(({ hooks }) => (hooks.resetTiles(), hooks.resetBoxes())),
    closeImage: () => inApp(({ hooks }) => hooks.closeImage()),
  };
  const controller = import(new URL("controller.js", folder)).then(({ Controller }) => new Controller(app));
  const sheet = Object.assign(document.createElement("link"), { rel: "stylesheet", href: new URL("style.css", folder) });
  document.head.append(sheet);

  class Bridge extends Operator {
    get config() {
      return new OperatorConfig({ name: "bridge", label: "Verdicts", unlisted: true, skipOutput: true });
    }

    useHooks() {
      return {
        refreshSample: state.useRefreshSample(),
        closeImage: state.useClearModal(),
        resetTiles: window.recoil.useResetRecoilState(state.selectedSamples),
        resetBoxes: window.recoil.useResetRecoilState(state.selectedLabels),
      };
    }

    // The App asks this whenever its view, filters or selection change.
    async resolvePlacement(ctx) {
      controller.then((ready) => ready.appChanged(read(ctx)));
      return null;
    }

    async execute(ctx) {
      jobs.get(ctx.params.job)?.(ctx);
      jobs.delete(ctx.params.job);
    }
  }
  registerOperator(Bridge, PLUGIN);
})();
