{{- if .Values.crds.install }}
{{- $kinds := list
  (dict "kind" "AgentRuntime" "plural" "agentruntimes" "scope" "Namespaced")
  (dict "kind" "ToolPolicy" "plural" "toolpolicies" "scope" "Namespaced")
  (dict "kind" "Workspace" "plural" "workspaces" "scope" "Cluster")
}}
{{- range $kinds }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ .plural }}.omnia.altairalabs.ai
  labels: {{- include "procura.labels" $ | nindent 4 }}
  annotations:
    # Deleting a definition deletes every object of its kind.
    helm.sh/resource-policy: keep
spec:
  group: omnia.altairalabs.ai
  scope: {{ .scope }}
  names: {kind: {{ .kind }}, plural: {{ .plural }}}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        # No field is pruned, so that Procura sees a misspelt one and fails closed.
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
{{- end }}
{{- end }}
