site_name: Touchstone
site_description: Keeps a fleet of repositories in repair, one reviewed pull request at a time.

# The site loads nothing from other hosts. A web font, `repo_url` or Mermaid's renderer would each change that.
theme:
  name: material
  font: false
  features: [navigation.tabs, navigation.footer, content.code.copy, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey }

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # The same anchors as on a forge, so that one link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

nav:
  - Start:
      - index.md
      - demo.md
      - single-repository.md
      - fleet-tutorial.md
      - not-tried.md
  - Set up:
      - The fleet: [project-file.md, forges.md, secrets.md]
      - The agent: [engines.md, local-models.md, spending.md]
      - Your tests: [gates.md, stacks.md, installs.md, private-registries.md, working-copies.md]
      - Where it runs: [containers.md, kubernetes.md, timers.md, actions.md]
  - Choose the work:
      - loops.md
      - audits.md
      - leads.md
      - issues.md
      - campaigns.md
      - briefs.md
      - pipelines.md
      - repository-map.md
  - Judge the changes:
      - pull-requests.md
      - proof.md
      - candidates.md
      - conventions.md
      - autonomy.md
      - Compare agents: [evaluations.md, eval-packs.md, eval-statistics.md]
  - Operate:
      - fleet-operations.md
      - dashboard.md
      - hub.md
      - troubleshooting.md
      - state.md
      - housekeeping.md
      - locks.md
      - upgrading.md
  - Reference:
      - commands.md
      - Configuration: configuration.md
      - glossary.md
      - security.md
      - performance.md
      - For contributors: [contributing.md, architecture.md, The pipeline: graph.md]
