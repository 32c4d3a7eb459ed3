package spec

// withDefaults returns a workspace's keys laid over those defaults that can
// apply to it.
func withDefaults(own, defaults *node) *node {
	if defaults == nil || isAdopted(own) {
		return own
	}
	if own.child("image").isSet() || own.child("discovery_iso").isSet() {
		// A digest belongs to the image beside it.
		if defaults.child("image").isSet() || defaults.child("discovery_iso").isSet() {
			defaults = defaults.without("sha256")
		}
	}
	if own.child("image").isSet() || own.child("discovery_iso").isSet() {
		defaults = defaults.without("blank")
	}
	if isOn(merge(own, defaults, workspaceKeys).child("blank")) {
		defaults = defaults.without("image", "discovery_iso", "sha256", "user_data", "ignition", "agent", "mounts", "warm", "standby", "idle_stop")
	}
	for _, rivals := range [][2]string{{"image", "discovery_iso"}, {"user_data", "ignition"}} {
		for i, name := range rivals {
			if own.child(name).isSet() {
				defaults = defaults.without(rivals[1-i])
			}
		}
	}
	if merge(own, defaults, workspaceKeys).child("image").isSet() {
		defaults = defaults.without("root_disk")
	}
	if merge(own, defaults, workspaceKeys).child("discovery_iso").isSet() {
		defaults = defaults.without("user_data", "ignition")
	} else if merge(own, defaults, workspaceKeys).child("image").isSet() {
		defaults = defaults.without("installed_probe")
	}
	return merge(own, defaults, workspaceKeys)
}

// merge lays own over base. Maps merge key by key, except those that take only
// one of their keys; all else, null included, replaces.
func merge(own, base *node, form *shape) *node {
	if form == nil || !own.is(mapNode) || !base.is(mapNode) {
		return own
	}
	if object := form.as(objectShape); object != nil && object.exclusive {
		return own
	}
	merged := *own
	merged.pairs = nil
	inherited := make(map[string]*node, len(base.pairs))
	for _, entry := range base.pairs {
		inherited[entry.key.text] = entry.value
	}
	for _, entry := range own.pairs {
		name := entry.key.text
		merged.pairs = append(merged.pairs, pair{entry.key, merge(entry.value, inherited[name], form.member(name))})
		delete(inherited, name)
	}
	for _, entry := range base.pairs {
		if name := entry.key.text; inherited[name] != nil && form.member(name) != nil {
			merged.pairs = append(merged.pairs, entry)
		}
	}
	return &merged
}
