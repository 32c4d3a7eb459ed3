package layout

import (
	"cmp"
	"maps"
	"slices"
)

// JobInfo is what a throwaway machine's record says of its job.
type JobInfo struct {
	// Name is the job's, if that is not its project's.
	Name string `xml:"name,attr,omitempty"`
	// For is the project whose workspace it is made like.
	For string `xml:"for,attr,omitempty"`
	// Manifest is the name of that project's, in the folder of the origin.
	Manifest string  `xml:"manifest,attr,omitempty"`
	Labels   []Label `xml:"label"`
}

// Label is a word of the caller's own.
type Label struct {
	Key   string `xml:"key,attr"`
	Value string `xml:"value,attr"`
}

// LabelsOf puts them in order.
func LabelsOf(labels map[string]string) (sorted []Label) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		sorted = append(sorted, Label{key, labels[key]})
	}
	return sorted
}

// LabelMap undoes LabelsOf.
func (j JobInfo) LabelMap() map[string]string {
	labels := map[string]string{}
	for _, label := range j.Labels {
		labels[label.Key] = label.Value
	}
	return labels
}

// JobsInfo is zero for a machine that is no job's.
func (r Record) JobsInfo() JobInfo { return *cmp.Or(r.JobInfo, new(JobInfo)) }
