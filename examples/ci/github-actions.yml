# Copy this to .github/workflows/deploy.yml. It stores no secret: docs/guides/ci.md says how to create the two trusts.
# Set the repository variables BERTHAGE_URL, PREVIEW_TRUST and PRODUCTION_TRUST, and have berthage in devDependencies.
name: Deploy
on:
  push:
    branches: [main]

concurrency: deploy

permissions:
  contents: read
  id-token: write

env:
  BERTHAGE_URL: ${{ vars.BERTHAGE_URL }}

jobs:
  preview:
    runs-on: ubuntu-latest
    outputs:
      deployment: ${{ steps.deploy.outputs.id }}
    steps:
      - uses: actions/checkout@v5
      - run: npm ci
      - id: deploy
        env:
          TRUST: ${{ vars.PREVIEW_TRUST }}
        run: |
          npx --no berthage auth login --trust "$TRUST"
          deployment=$(npx --no berthage deploy --env preview --json)
          echo "id=$(node -p 'JSON.parse(process.argv[1]).id' "$deployment")" >> "$GITHUB_OUTPUT"

  production:
    needs: preview
    runs-on: ubuntu-latest
    # GitHub puts this name in the job's token, and can hold the job for a review.
    environment: production
    steps:
      - uses: actions/checkout@v5
      - run: npm ci
      - env:
          TRUST: ${{ vars.PRODUCTION_TRUST }}
          DEPLOYMENT: ${{ needs.preview.outputs.deployment }}
        run: |
          npx --no berthage auth login --trust "$TRUST"
          npx --no berthage deployment promote "$DEPLOYMENT" --env production
