# Without it there is neither a claim nor a Secret.
persistence: true
# A label of the Deployment. The cluster refuses one with a space, after the claim and the Secret are made.
label: plain
