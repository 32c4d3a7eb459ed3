package redfish

import (
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	sessionLife = 30 * time.Minute
	// mostSessions is for each machine. Clients seldom log out, so a new one ends the one that has rested longest.
	mostSessions = 32
)

type login struct{ UserName, Password string }

// session holds the login that made it, which is checked anew for each request.
type session struct {
	login
	id   string
	used time.Time
}

// sessions end with this process. Clients then log in again.
type sessions struct {
	mu sync.Mutex
	// byToken is by the token's digest, so that the time of a look-up tells nothing.
	byToken map[[sha256.Size]byte]*session
}

func (s *sessions) open(given login) (id, token string) {
	s.end(func(old *session) bool { return time.Since(old.used) > sessionLife })
	if own := s.of(given.UserName); len(own) >= mostSessions {
		s.end(func(old *session) bool { return old.id == own[0].id })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if id, token = rand.Text()[:12], rand.Text(); s.byToken == nil {
		s.byToken = map[[sha256.Size]byte]*session{}
	}
	s.byToken[sha256.Sum256([]byte(token))] = &session{given, id, time.Now()}
	return id, token
}

// use returns no login for a token that is not valid.
func (s *sessions) use(token string) login {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.byToken[sha256.Sum256([]byte(token))]
	if found == nil || time.Since(found.used) > sessionLife {
		return login{}
	}
	found.used = time.Now()
	return found.login
}

func (s *sessions) end(chosen func(*session) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.byToken, func(_ [sha256.Size]byte, old *session) bool { return chosen(old) })
}

// of lists a user's, the one that has rested longest first.
func (s *sessions) of(user string) (own []session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, open := range s.byToken {
		if open.UserName == user && time.Since(open.used) <= sessionLife {
			own = append(own, *open)
		}
	}
	slices.SortFunc(own, func(a, b session) int { return a.used.Compare(b.used) })
	return own
}

func (c call) sessionIDs() (ids []string) {
	for _, own := range c.sessions.of(c.node.BMCName()) {
		ids = append(ids, own.id)
	}
	return ids
}

func sessionService(call) (document, error) {
	return struct {
		head
		ServiceEnabled bool
		SessionTimeout int
		Sessions       link
	}{headOf("SessionService", servicePath, "Session Service"), true, int(sessionLife.Seconds()), link{sessionsPath}}, nil
}

func listSessions(c call) (document, error) {
	return collectionOf("Session", sessionsPath, c.sessionIDs()...), nil
}

func sessionOf(id, user string) document {
	return struct {
		head
		UserName string
	}{headOf("Session", sessionsPath+"/"+id, "User Session"), user}
}

func logIn(c call) (document, error) {
	given, err := readRequest[login](c)
	if err == nil {
		_, err = c.admit(given)
	}
	if err != nil {
		return nil, err
	}
	id, token := c.sessions.open(given)
	c.header.Set("X-Auth-Token", token)
	c.header.Set("Location", sessionsPath+"/"+id)
	return sessionOf(id, given.UserName), nil
}

func readSession(c call) (document, error) {
	if !slices.Contains(c.sessionIDs(), c.PathValue("part")) {
		return nil, errMissing
	}
	return sessionOf(c.PathValue("part"), c.node.BMCName()), nil
}

func logOut(c call) (document, error) {
	_, err := readSession(c)
	if err == nil {
		c.sessions.end(func(open *session) bool { return open.id == c.PathValue("part") })
	}
	return nil, err
}
