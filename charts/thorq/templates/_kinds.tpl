{{/* The kinds of workload as a JSON list: the built-in ones, and those that workloads.extra adds or replaces. */}}
{{- define "thorq.kinds" -}}
{{- /* An upgrade with --reuse-values may have neither value. */ -}}
{{- $users := (.Values.workloads).controllerUsers | default dict -}}
{{- $byResource := dict -}}
{{- range concat (.Files.Get "kinds.yaml" | fromYamlArray) ((.Values.workloads).extra | default list) -}}
  {{- $more := get $users .kind | default list -}}
  {{- $kind := set (deepCopy .) "controllerUsers" (concat (.controllerUsers | default list) $more) -}}
  {{- $_ := set $byResource (printf "%s.%s" .resource .group) $kind -}}
{{- end -}}
{{- $kinds := list -}}
{{- $names := list -}}
{{- range $kind := $byResource -}}
  {{- $kinds = append $kinds $kind -}}
  {{- $names = append $names $kind.kind -}}
{{- end -}}
{{- range $name, $_ := $users -}}
  {{- if not (has $name $names) -}}
    {{- fail (printf "workloads.controllerUsers: there is no kind %s; use one of: %s" $name (join ", " $names)) -}}
  {{- end -}}
{{- end -}}
{{ toJson $kinds }}
{{- end }}

{{/* Takes (list . operations): an admission rule for each kind. */}}
{{- define "thorq.kindRules" -}}
{{- $operations := index . 1 -}}
{{- range include "thorq.kinds" (index . 0) | fromJsonArray }}
- {apiGroups: [{{ quote .group }}], apiVersions: [{{ quote .version }}], resources: [{{ quote .resource }}], operations: [{{ $operations }}]}
{{- end }}
{{- end }}

{{/* Takes (list . verbs): an RBAC rule for each kind. */}}
{{- define "thorq.kindRights" -}}
{{- $verbs := index . 1 -}}
{{- range include "thorq.kinds" (index . 0) | fromJsonArray }}
- {apiGroups: [{{ quote .group }}], resources: [{{ quote .resource }}], verbs: [{{ $verbs }}]}
{{- end }}
{{- end }}

{{/* CEL, from a list of "group/Kind": the object's controller is of one of those kinds. */}}
{{- define "thorq.controlledBy" -}}
object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false) && owner.apiVersion.split('/')[0] + '/' + owner.kind in {{ toJson . }})
{{- end }}

{{/* CEL, from a list of the spec's fields: the spec has changed in some other field. */}}
{{- define "thorq.specChangesBeyond" -}}
[[object, oldObject], [oldObject, object]].exists(pair, pair[0].?spec.orValue({}).exists(field, !(field in {{ toJson . }}) && pair[0].spec[?field] != pair[1].?spec[?field]))
{{- end }}
