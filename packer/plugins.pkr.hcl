# This block is apart from the template so that a Packer with the builder bundled can validate that offline.
packer {
  required_plugins {
    amazon = {
      source  = "github.com/hashicorp/amazon"
      version = "~> 1.3"
    }
  }
}
