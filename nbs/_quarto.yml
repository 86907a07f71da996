project:
  type: website
  output-dir: _docs

format:
  html:
    theme: cosmo
    css: styles.css
    toc: true
    html-math-method: mathml
    code-overflow: scroll
    grid:
      body-width: 1000px
      margin-width: 200px

website:
  title: fccgan
  search: true
  page-navigation: true
  navbar:
    background: primary
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - index.ipynb
      - {section: Tutorials, contents: tutorials/*}
      - section: Reference
        contents: [06_cli.ipynb, 02_recipes.ipynb, 03_train.ipynb, 04_evaluation.ipynb, guides/01_inputs.ipynb, guides/02_trouble.ipynb]
      - section: FCC-GAN
        contents: [nets/01_fc.ipynb, nets/02_pooling.ipynb, nets/03_convnets.ipynb, 01_losses.ipynb]
      - {section: LCCGAN and priors, contents: latent/*}
      - section: More backbones
        contents: [nets/04_canvas.ipynb, nets/05_resnet.ipynb, nets/06_progressive.ipynb, nets/07_stackgan.ipynb]
      - {section: Training, contents: training/*}
      - {section: Using a generator, contents: generate/*}
      - {section: Scores, contents: metrics/*}
      - {section: Images, contents: data/*}
      - section: Runs
        contents: [run/01_folder.ipynb, run/02_tensors.ipynb, run/03_networks.ipynb, 05_report.ipynb]
      - {section: Experiments, contents: experiments/*}
      - {section: Benchmarks, contents: benchmarks/*}
      - section: Contributing
        contents: [guides/03_map.ipynb, core/01_errors.ipynb, core/02_files.ipynb, core/03_devices.ipynb, core/04_package.ipynb, core/05_main.ipynb]
