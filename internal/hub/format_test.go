package hub

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

const format1 = "../../testdata/format-1"

func TestSettingsOfFormat1OpenWholeHoweverTheyWereSaved(t *testing.T) {
	text := string(sample.Read(t, format1+ConfigFile))
	for name, data := range sample.Saved(text) {
		config, err := parseConfig(data, name)
		require.NoError(t, err)
		again, err := config.Marshal()
		require.NoError(t, err)
		assert.YAMLEq(t, text, string(again), name)
	}
	_, err := parseConfig([]byte(text+strings.Repeat("#", maxConfig)), "f")
	require.ErrorContains(t, err, "limit of 16 KiB")
}

func storedBackup(t *testing.T) []byte {
	unzipped, err := gzip.NewReader(bytes.NewReader(sample.Read(t, format1+"/hub-backup.json.gz")))
	require.NoError(t, err)
	data, err := io.ReadAll(unzipped)
	require.NoError(t, err)
	return data
}

func restoreFormat1(t *testing.T) (root string) {
	backup, _, err := ParseBackup(storedBackup(t), "backup")
	require.NoError(t, err)
	sample.AssertWhole(t, storedBackup(t), backup)
	root = t.TempDir()
	require.NoError(t, backup.Unpack(root))
	require.NoError(t, disk.Write(root+ConfigFile, []byte(backup.Settings), 0o600))
	return root
}

func assertBucket[K ~string, V any](t *testing.T, db *bolt.DB, b bucket, read map[K]V) {
	assert.NotEmpty(t, read, b)
	require.NoError(t, db.View(func(tx *bolt.Tx) error {
		return tx.Bucket([]byte(b)).ForEach(func(key, stored []byte) error {
			sample.AssertWhole(t, stored, read[K(key)])
			return nil
		})
	}))
}

func TestADatabaseOfFormat1OpensWhole(t *testing.T) {
	db, all, err := openDatabase(restoreFormat1(t) + databaseFile)
	require.NoError(t, err)
	defer db.Close()
	assert.Equal(t, "10.207.0.5", all.cursor.String())
	assertBucket(t, db, membersBucket, all.leases)
	assertBucket(t, db, invitesBucket, all.invites)
	assertBucket(t, db, rolesBucket, all.roles)
	assertBucket(t, db, bansBucket, all.bans)
	assertBucket(t, db, historyBucket, map[string][]report.Member{"all": all.history})
	assertBucket(t, db, absentBucket, all.absent)
	assertBucket(t, db, restingBucket, all.resting)
}

func TestABackupOfFormat1ServesItsMembers(t *testing.T) {
	admin := Admin{restoreFormat1(t)}
	members, err := admin.Nodes(t.Context())
	require.NoError(t, err)
	var got []string
	for _, m := range members {
		got = append(got, m.Name+" "+string(m.State))
	}
	assert.Equal(t, []string{"home ready", instance + " joining", "old gone", "home refused", "away gone"}, got)
	lines, err := admin.Remove(t.Context(), Removal{Name: "old", Forget: true})
	require.NoError(t, err)
	assert.Contains(t, lines, "let old join again")

	data := storedBackup(t)
	_, _, err = ParseBackup(data[:len(data)/2], "backup")
	require.ErrorContains(t, err, "backup is damaged")
	_, _, err = ParseBackup(make([]byte, MaxBackup+1), "backup")
	require.ErrorContains(t, err, "larger than the limit of 256 MiB")
}

func FuzzParseConfig(f *testing.F) {
	f.Add(sample.Read(f, format1+ConfigFile))
	f.Fuzz(func(t *testing.T, data []byte) {
		if config, err := parseConfig(data, "f"); err == nil {
			assert.Positive(t, config.Capacity())
			saved, err := config.Marshal()
			require.NoError(t, err)
			_, err = parseConfig(saved, "f")
			require.NoError(t, err)
		}
	})
}

// No stored request has an invite or a proof that is good here, and neither has anything made from one.
func FuzzEnrol(f *testing.F) {
	for _, name := range []string{"enrol-by-invite", "enrol-by-role"} {
		f.Add(sample.Read(f, format1+"/protocol/"+name+".json"))
	}
	hub, who := newFixture(f), caller{key: protocol.NewKeys().Fingerprint()}
	serve := handle(func(ctx context.Context, request protocol.Request) (protocol.Reply, error) {
		for i := range request.Proofs {
			request.Proofs[i].Hub = hub.identity.Keys.Fingerprint() // That is no secret, and gets the rest of a proof read.
		}
		hub.limits.failures, hub.limits.sts = nil, nil
		return hub.enrol(ctx, who, request)
	})
	f.Fuzz(func(t *testing.T, body []byte) {
		reply := httptest.NewRecorder()
		serve(reply, httptest.NewRequest(http.MethodPost, protocol.EnrolPath, bytes.NewReader(body)))
		assert.NotEqual(t, http.StatusOK, reply.Code)
		assert.Empty(t, hub.link)
	})
}
