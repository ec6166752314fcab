title: Anchorware
author: the Anchorware developers
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [_build, ".*", "**/.*", "**/*.py"]

# `make book` executes the chapters first. Jupyter Book's own cache would miss changes in src/.
execute:
  execute_notebooks: "off"

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath]

bibtex_bibfiles: [chapters/reference/references.bib]

latex:
  use_jupyterbook_latex: false
  latex_documents:
    targetname: anchorware.tex

html:
  use_multitoc_numbering: false

sphinx:
  recursive_update: true
  config:
    # Jupyter Book's own list also has sphinx_thebe, which we do not use. It declares a constant
    # twice, so every page would log a script error.
    extensions:
      - sphinx_togglebutton
      - sphinx_copybutton
      - myst_nb
      - jupyter_book
      - sphinx_comments
      - sphinx_external_toc
      - sphinx_design
      - sphinx_book_theme
      - sphinxcontrib.bibtex
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx_proof
      - sphinx-mathjax-offline
    myst_dmath_allow_space: false
    myst_heading_anchors: 3
    napoleon_use_param: false
    napoleon_use_rtype: false
    napoleon_use_ivar: true
    autodoc_typehints: none
    autodoc_member_order: bysource
    default_role: literal
    nitpick_ignore_regex: [["py:class", ".*"]]
    bibtex_reference_style: author_year
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    nb_merge_streams: true
    nb_render_markdown_format: myst
    latex_engine: xelatex
    latex_domain_indices: false
    latex_show_urls: "no"
    latex_elements:
      papersize: a4paper
      makeindex: ""
      printindex: ""
      tableofcontents: \renewcommand{\contentsname}{Contents}\sphinxtableofcontents
      extraclassoptions: openany,oneside
      fvset: \fvset{fontsize=\scriptsize}
      preamble: |
        \usepackage{adjustbox}
        % The bibliography's page has already given its title.
        \renewenvironment{sphinxthebibliography}[1]
          {\renewcommand{\chapter}[2]{}\begin{thebibliography}{#1}}{\end{thebibliography}}
      sphinxsetup: verbatimforcewraps=true
    html_context:
      default_mode: auto  # without it, the theme logs an error on a first visit
    html_scaled_image_link: false  # book.js enlarges the figures
    html_static_path: [chapters/_static]
    html_css_files: [book.css]
    html_js_files: [book.js]
    html_theme_options:
      navbar_persistent: []
