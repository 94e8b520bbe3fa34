# A whole consortium on one machine. Each site is alone on a network with the coordinator.
#
#   docker compose up --detach
#   docker compose run --rm researcher submit /workflow/workflow.toml --out results --identity identity
#
# The sites hold the synthetic cohort in example/. For other data set SITE_A_DATA, SITE_B_DATA,
# SITE_C_DATA and WORKFLOW_FOLDER to folders that user 65532 can read.

x-confined: &confined
  image: ${ORCHESTRATOR_IMAGE:-orchestrator}
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
    args: [BUILD_IMAGE, RUNTIME_IMAGE, PREBUILT]
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Makes its key on its first start, from the token that `invitations` leaves in its volume.
x-member: &member
  <<: *confined
  depends_on: [invitations]
  entrypoint:
    - sh
    - -ec
    - |
      until [ -e identity ] || { [ -e token ] && orchestrator join - --identity identity <token; }; do
        sleep 1
      done
      exec orchestrator "$$@"
    - member

x-worker: &worker
  <<: *member
  restart: unless-stopped
  stop_grace_period: 30s

x-site: &site
  <<: *worker
  command: worker --identity identity --store store --data /data --share features --threads 1

services:
  coordinator:
    <<: *confined
    command: coordinator --store store --listen 0.0.0.0:7420 --advertise coordinator:7420 --lease ${LEASE:-60s}
    restart: unless-stopped
    networks: [a, b, c, centre]
    volumes: ["coordinator:/var/lib/orchestrator"]

  # Stands in for the administrator, who would send each member its token.
  invitations:
    <<: *confined
    depends_on: [coordinator]
    networks: [centre]
    entrypoint:
      - sh
      - -ec
      - |
        invite() {
          member=$$1; shift
          [ -e "$$member/token" ] && return
          until token=$$(orchestrator invite --identity coordinator/store/admin.identity "$$@"); do
            sleep 1
          done
          # The volume is ours to write once its member's container exists.
          until echo "$$token" >"$$member/token"; do sleep 1; done
        }
        for site in a b c; do invite $$site --site $$site; done
        invite compute --compute
        invite researcher --user researcher
    working_dir: /volumes
    volumes:
      - coordinator:/volumes/coordinator:ro
      - a:/volumes/a
      - b:/volumes/b
      - c:/volumes/c
      - compute:/volumes/compute
      - researcher:/volumes/researcher

  site-a:
    <<: *site
    networks: [a]
    volumes: ["a:/var/lib/orchestrator", "${SITE_A_DATA:-./example/a}:/data:ro"]

  site-b:
    <<: *site
    networks: [b]
    volumes: ["b:/var/lib/orchestrator", "${SITE_B_DATA:-./example/b}:/data:ro"]

  site-c:
    <<: *site
    networks: [c]
    volumes: ["c:/var/lib/orchestrator", "${SITE_C_DATA:-./example/c}:/data:ro"]

  compute:
    <<: *worker
    command: worker --identity identity --store store
    networks: [centre]
    volumes: ["compute:/var/lib/orchestrator"]

  # `up` only enrols it; `run` gives it a command.
  researcher:
    <<: *member
    command: status --identity identity
    networks: [centre]
    volumes: ["researcher:/var/lib/orchestrator", "${WORKFLOW_FOLDER:-./example}:/workflow:ro"]

networks:
  a: { internal: true }
  b: { internal: true }
  c: { internal: true }
  centre: { internal: true }

volumes:
  coordinator:
  a:
  b:
  c:
  compute:
  researcher:
