package redfish

import (
	"errors"
	"net/http"
	"strings"

	"github.com/virtspace/virtspace/internal/bmc"
	"github.com/virtspace/virtspace/internal/state"
)

const (
	rootPath     = "/redfish/v1"
	systemsPath  = rootPath + "/Systems"
	managersPath = rootPath + "/Managers"
	chassisPath  = rootPath + "/Chassis"
	servicePath  = rootPath + "/SessionService"
	sessionsPath = servicePath + "/Sessions"
)

func systemPath(m *state.Machine) string  { return bmc.SystemsPath + m.BMCName() }
func managerPath(m *state.Machine) string { return managersPath + "/" + m.BMCName() }
func casePath(m *state.Machine) string    { return chassisPath + "/" + m.BMCName() }

// call is a request, with the one machine that its caller may see. That is nil for what anybody may ask.
type call struct {
	*http.Request
	*Service
	door       *door
	node       *node
	header     http.Header
	connection *http.ResponseController
}

// handler returns nil for an answer without content.
type handler func(call) (document, error)

// routes lets one pattern serve for all methods, so that a wrong one gets an answer in Redfish's form.
func (d *door) routes() http.Handler {
	mux := http.NewServeMux()
	add := func(path string, open bool, methods map[string]handler) {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) { d.answer(w, r, open, methods) })
	}
	get := func(path string, read handler) { add(path, false, map[string]handler{http.MethodGet: read}) }
	post := func(path string, act handler) { add(path, false, map[string]handler{http.MethodPost: act}) }
	edit := func(path string, read, change handler) {
		add(path, false, map[string]handler{http.MethodGet: read, http.MethodPatch: change})
	}
	for path, read := range map[string]handler{"/redfish": versions, rootPath: serviceRoot, rootPath + "/odata": serviceDocument, rootPath + "/$metadata": metadata} {
		add(path, true, map[string]handler{http.MethodGet: read})
	}
	get(servicePath, sessionService)
	get(sessionsPath, listSessions)
	add("POST "+sessionsPath, true, map[string]handler{http.MethodPost: logIn})
	add(sessionsPath+"/{part}", false, map[string]handler{http.MethodGet: readSession, http.MethodDelete: logOut})

	const system, manager = systemsPath + "/{id}", managersPath + "/{id}"
	get(systemsPath, only("ComputerSystem", systemPath))
	edit(system, readSystem, changeSystem)
	post(system+"/Actions/ComputerSystem.Reset", reset)
	edit(system+"/SecureBoot", readSecureBoot, changeSecureBoot)
	for path, read := range map[string]handler{
		"/Processors": listProcessors, "/Processors/{part}": readProcessor, "/Memory": listMemory, "/Memory/DIMM0": readMemory,
		"/EthernetInterfaces": listNICs, "/EthernetInterfaces/{part}": readNIC,
		"/Storage": listStorage, "/Storage/0": readStorage, "/Storage/0/Drives/{part}": readDrive,
	} {
		get(system+path, read)
	}
	get(managersPath, only("Manager", managerPath))
	get(manager, readManager)
	get(chassisPath, only("Chassis", casePath))
	get(chassisPath+"/{id}", readChassis)
	for _, owner := range []string{system, manager} { // Redfish has moved them from the one to the other
		get(owner+"/VirtualMedia", listMedia)
		edit(owner+"/VirtualMedia/Cd", readMedia, changeMedia)
		post(owner+"/VirtualMedia/Cd/Actions/VirtualMedia.InsertMedia", insertMedia)
		post(owner+"/VirtualMedia/Cd/Actions/VirtualMedia.EjectMedia", ejectMedia)
	}
	add("/", false, nil)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(r.URL.Path) > 1 {
			r.URL.Path, r.URL.RawPath = strings.TrimSuffix(r.URL.Path, "/"), ""
		}
		mux.ServeHTTP(w, r)
	})
}

func (d *door) answer(w http.ResponseWriter, r *http.Request, open bool, methods map[string]handler) {
	c := call{Request: r, Service: d.service, door: d, header: w.Header(), connection: http.NewResponseController(w)}
	c.header.Set("OData-Version", "4.0")
	c.header.Set("Cache-Control", "no-store")
	answer, err := c.handle(open, methods)
	status := http.StatusOK
	switch {
	case err != nil:
		failure := problemOf(err)
		if answer, status = failure, failure.status; status == http.StatusUnauthorized {
			c.header.Set("WWW-Authenticate", `Basic realm="virtspace"`)
		}
	case answer == nil:
		w.WriteHeader(http.StatusNoContent)
		return
	case c.header.Get("Location") != "":
		status = http.StatusCreated
	}
	if c.header.Get("Content-Type") == "" {
		c.header.Set("Content-Type", "application/json; charset=utf-8")
	}
	w.WriteHeader(status)
	_, _ = w.Write(encode(answer)) // a client that has gone needs no answer
}

func (c call) handle(open bool, methods map[string]handler) (answer document, err error) {
	if !open {
		if c.node, err = c.authenticate(); err != nil {
			return nil, err
		}
		if id := c.PathValue("id"); methods == nil || id != "" && id != c.node.BMCName() {
			return nil, errMissing
		}
	}
	handle := methods[strings.Replace(c.Method, http.MethodHead, http.MethodGet, 1)]
	if handle == nil {
		for method := range methods {
			c.header.Add("Allow", method)
		}
		return nil, &problem{http.StatusMethodNotAllowed, "OperationNotAllowed", errors.New("this resource does not take " + c.Method)}
	}
	if answer, err = handle(c); c.node != nil && c.Method != http.MethodGet {
		c.watcher.Settle(c.Context(), c.node.UUID()) // the client's next request must see what this one has done
	}
	return answer, err
}
