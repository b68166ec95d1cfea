"""What Hikvision and Dahua share: a log of numbered records that is searched in pages."""
