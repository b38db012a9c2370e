package archive

import (
	"archive/tar"
	"os"
	"os/user"
	"strconv"
)

// restoreAttributes gives an entry its owner and mode, and a file its time. k3s refuses to start if a certificate or
// credential on disk is newer than the datastore's, and differs from it.
func restoreAttributes(root *os.Root, name string, header *tar.Header) error {
	// Where the file system or a container allows no other owner, the entry stays root's, which gives nobody more.
	_ = root.Lchown(name, ownerOf(header), groupOf(header))
	if header.Typeflag == tar.TypeSymlink {
		return nil
	}
	if err := root.Chmod(name, header.FileInfo().Mode().Perm()); err != nil { // The umask may have narrowed it.
		return err
	}
	if header.Typeflag == tar.TypeDir {
		return nil
	}
	return root.Chtimes(name, header.ModTime, header.ModTime)
}

// unchanged is the ID with which chown leaves an owner or a group as it is.
const unchanged = -1

// ownerOf goes by the name, since the number may be somebody else's on this machine.
func ownerOf(header *tar.Header) int {
	owner, err := user.Lookup(header.Uname)
	if err != nil {
		return unchanged
	}
	return parseID(owner.Uid)
}

func groupOf(header *tar.Header) int {
	group, err := user.LookupGroup(header.Gname)
	if err != nil {
		return unchanged
	}
	return parseID(group.Gid)
}

func parseID(text string) int {
	id, err := strconv.Atoi(text)
	if err != nil {
		return unchanged
	}
	return id
}
