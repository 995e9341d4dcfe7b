"""What a kernel calls. The `dropin` packages give these modules the vendor's names."""
