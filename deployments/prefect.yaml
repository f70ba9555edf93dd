# ralfit's deployments, for a Prefect server and work pool of your own:
#   ralfit prefect-yaml > prefect.yaml
#   RALFIT_WORK_POOL=<pool> prefect deploy --all
# Workers need ralfit installed, and RALFIT_HOME set to the store.
name: ralfit

# The flows are imported from the installed package, so there is no code to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: .

definitions:
  work_pool: &pool
    name: "{{ $RALFIT_WORK_POOL }}"
    job_variables:
      env:
        DO_NOT_TRACK: "1"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"

deployments:
  - name: full
    entrypoint: ralfit.flows.full.full
    work_pool: *pool
  - name: compare
    entrypoint: ralfit.flows.compare.compare
    work_pool: *pool
  - name: sweep
    entrypoint: ralfit.flows.sweep.sweep
    work_pool: *pool
  - name: mcq-study
    entrypoint: ralfit.flows.mcq_study.mcq_study
    work_pool: *pool
  - name: diffusion-study
    entrypoint: ralfit.flows.diffusion_study.diffusion_study
    work_pool: *pool
