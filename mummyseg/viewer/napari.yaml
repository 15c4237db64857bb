name: mummyseg
display_name: mummyseg
visibility: public
contributions:
  commands:
    - {id: mummyseg.panel, title: Paint and segment, python_name: "mummyseg.viewer.panel:Panel"}
    - {id: mummyseg.reader, title: Open a mummyseg project, python_name: "mummyseg.viewer.reader:reader_for"}
  readers:
    - {command: mummyseg.reader, filename_patterns: [project.json], accepts_directories: true}
  widgets:
    - {command: mummyseg.panel, display_name: Paint and segment}
